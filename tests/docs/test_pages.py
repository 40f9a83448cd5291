"""The code of the README and the manual runs, and prints what they show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, LIB, SOURCE

sys.path.insert(0, str(LIB / "python"))
sys.path.append(str(SOURCE / "build/published"))
import opgate

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
# These begin with a command of ./dev.
NOT_RUN = {"development.md", "performance.md"}
END = "<end of a block>"


def examples_in(page):
    """Each block's language and code, and what it is shown to print."""
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text())
    return [
        (language, code, shown if kind == "text" else "")
        for (language, code), (kind, shown) in zip(blocks, [*blocks[1:], ("", "")], strict=True)
        if language in ("python", "sh")
    ]


def missing_line(shown, printed):
    lines = iter(printed.splitlines())
    for wanted in shown.splitlines():
        pattern = ".*".join(map(re.escape, wanted.split("...")))
        if not any(re.fullmatch(pattern, line) for line in lines):
            return wanted
    return None


def shell_outputs(blocks):
    """One shell runs them all, since a block may change its folder or its variables."""
    script = "".join(f"{code}echo '{END}'\n" for code in blocks)
    tools = os.pathsep.join([str(BUILD / "bin"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", f"exec 2>&1\n{script}"],
        env=os.environ | {"PATH": tools},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return iter(done.stdout.split(END))


def test_a_line_that_is_not_printed_is_found():
    assert missing_line("a ... c\nd", "a b c\nx\nd") is None
    assert missing_line("d\na ... c", "a b c\nd") == "a ... c"


@pytest.mark.parametrize(
    "page", [each for each in PAGES if each.name not in NOT_RUN], ids=lambda page: page.name
)
def test_a_page_prints_what_it_shows(page, capsys):
    examples, names = examples_in(page), {"__name__": "__main__"}
    assert any(shown for _, _, shown in examples)
    outputs = shell_outputs([code for language, code, _ in examples if language == "sh"])
    for number, (language, code, shown) in enumerate(examples):
        if language == "python":
            # Triton reads a kernel's source from its file.
            file = Path(f"block_{number}.py").absolute()
            file.write_text(code)
            try:
                exec(compile(code, file, "exec"), names)
            except opgate.GateFailure as failure:
                if not shown.startswith("FAIL"):
                    raise
                print(failure)
        printed = capsys.readouterr().out if language == "python" else next(outputs)
        assert missing_line(shown, printed) is None, printed
