"""Measures the tables of docs/verdict.md, and writes them into that page. ./dev faults runs it."""

import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from io import StringIO

from support import BUILD, LIB, SOURCE
from zoo.catalogue import CORRECT, FAULTS, KINDS, first_failure, run_bundled

PAGE = SOURCE / "docs/verdict.md"
CASES = 10_000
PLAIN = ["--compare=isclose", "--checks=none", "--index-fill=sequential"]
SUBTLE = ["K19_narrow_sum", "K19_delta_in_bfloat16", "K20_state_truncated"]


def catches(fault):
    """Whether the plain gate, opgate's default and opgate with probes catch the fault."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        os.chdir(folder)
        runs = [run_bundled(fault, *flags) for flags in (PLAIN, [], [f"--probe={fault.probe}"])]
    return [first_failure(each) is not None for each in runs]


def fault_table(pool):
    caught = dict(zip(FAULTS, pool.map(catches, FAULTS), strict=True))

    def line(title, faults):
        counts = [sum(caught[fault][gate] for fault in faults) for gate in range(3)]
        words = {0: "missed", len(faults): "caught"}
        cells = [words.get(count, f"{count} of {len(faults)}") for count in counts]
        return f"| {title} | {len(faults)} | {' | '.join(cells)} |"

    lines = ["| Kind | Faults | Plain isclose | opgate | opgate `--probe` |", "|---" * 5 + "|"]
    for kind, title in KINDS.items():
        lines.append(line(f"{kind} {title}", [each for each in FAULTS if kind in each.name]))
    return [*lines, line("**All**", FAULTS)]


def margin_line(job):
    title, library, dtype, environment = job
    command = [BUILD / "tests/zoo_margins", library, str(CASES), dtype]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return f"| {title} | {' | '.join(done.stdout.decode().split())} |"


def margin_table(pool):
    zoo = BUILD / "tests/zoo/libzoo.so"
    jobs = [("opgate's own", LIB / "libopgate_aclnn.so", "float32", {})]
    jobs += [(f"`{name}`", zoo, "float32", {"ZOO_KERNEL": name}) for name in CORRECT + SUBTLE]
    for dtype in ("tf32", "float16", "bfloat16"):
        jobs.append((f"{dtype}, declared", zoo, dtype, {"ZOO_COMPUTE": dtype}))
    header = ["| Kernel | Pass | Undecidable | Fail | Worst case | Median case |", "|---" * 6 + "|"]
    return header + list(pool.map(margin_line, jobs))


def write_tables(tables):
    page = PAGE.read_text()
    for name, lines in tables.items():
        table = "\n".join(lines)
        print(table, end="\n\n", flush=True)
        start = page.index(f"<!-- {name} -->")
        end = page.index("<!-- end -->", start)
        page = f"{page[:start]}<!-- {name} -->\n\n{table}\n\n{page[end:]}"
    PAGE.write_text(page)


def main():
    with ProcessPoolExecutor() as pool:
        write_tables({"faults": fault_table(pool), "margins": margin_table(pool)})


if __name__ == "__main__":
    main()
