"""Runs the tools that a user would, on opgate's sources and on projects that use it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from support import BUILD, SOURCE, read_rows

JOBS = os.environ.get("OPGATE_JOBS", str(os.cpu_count()))
# Long builds stay here, so that the next run compiles only what has changed.
KEPT = BUILD / "tests/packages"
INSTALLED_CASES = "share/opgate/assets/recurrent_gated_delta_rule"


def setting(name):
    """A variable of the build that these tests belong to."""
    found = re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found else ""


def same_tools():
    names = ["CMAKE_MAKE_PROGRAM", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"]
    names += ["CMAKE_CXX_COMPILER_LAUNCHER"]
    return ["-G", setting("CMAKE_GENERATOR"), *(f"-D{name}={setting(name)}" for name in names)]


def attempt(*command, **options):
    """The exit status, and the output with each run of white space as one space."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options
    )
    print(*command, "\n", done.stdout)  # shown when the test fails
    return done.returncode, " ".join(done.stdout.split())


def succeed(*command, **options):
    status, output = attempt(*command, **options)
    assert status == 0
    return output


def copy_checkout(folder):
    """Copies the sources, with edits that are not committed, into a repository of their own."""
    shutil.rmtree(folder, ignore_errors=True)
    ignored = shutil.ignore_patterns(".git", ".toolchain", "build", "__pycache__", ".*_cache")
    shutil.copytree(SOURCE, folder, ignore=ignored, symlinks=True)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    succeed(*git, "init", "--quiet", "--initial-branch=main")
    succeed(*git, "add", ".")
    succeed(*git, "commit", "--quiet", "--no-gpg-sign", "--message=Sources under test")
    return folder


def check_cases_pass(command, cases, **options):
    """Gives the result rows."""
    succeed(*command, "-i", cases, "-o", "result.csv", **options)
    rows = read_rows("result.csv")
    assert [row["outcome"] for row in rows] == ["pass"] * len(read_rows(cases))
    return rows


def check_consumer(project, build, *settings, tools=None, **options):
    """A copy of examples/consumer passes its gate, and fails it once its kernel has a fault."""
    tools = tools or Path(setting("CMAKE_COMMAND")).parent
    results = build / "opgate-results"

    def run_gate():
        succeed(tools / "cmake", "--build", build, "--parallel", JOBS, **options)
        status, _ = attempt(tools / "ctest", "--test-dir", build, "--output-on-failure", **options)
        rows = read_rows(results / "delta_rule.smoke_aclnn.csv")
        files = {row["implementation"] for row in rows if row["outcome"] != "skip"}
        assert files
        assert all(str(build / "libmy_kernels.so") in file for file in files)
        return status, {row["outcome"] for row in rows} - {"skip"}

    succeed(tools / "cmake", "-S", project, "-B", build, *settings, **options)
    assert run_gate() == (0, {"pass"})

    kernel = project / "delta_rule.cpp"
    kernel.write_text(kernel.read_text().replace("first + accepted - 1", "first + accepted * 0"))
    status, outcomes = run_gate()
    assert status != 0
    assert outcomes == {"pass", "fail"}
