"""What submit.sh hands to sbatch, and what it refuses. test_slurm.py runs the jobs."""

import os
import subprocess
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, SOURCE

SCRIPTS = SOURCE / "examples/slurm"

# It answers as on a site with several clusters.
RECORDER = """#!/bin/sh
printf '%s\\0' "${0##*/}" "$@" >>calls
echo >>calls
case "$*" in *--refuse*--dependency*) exit 1 ;; esac
echo '41;cluster'
"""


def submit(*words):
    Path("bin").mkdir()
    for name in ("sbatch", "scancel"):
        Path("bin", name).write_text(RECORDER)
        Path("bin", name).chmod(0o755)
    Path("calls").touch()
    done = subprocess.run(
        [SCRIPTS / "submit.sh", *words],
        env=os.environ | {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=False,
    )
    return done, [line.split("\0")[:-1] for line in Path("calls").read_text().splitlines()]


def test_words_stay_words_and_the_merge_follows_any_end():
    flags = ["-i", "my $(cases) *.csv", "", "--seed=`id`"]
    options = ["--output-dir", "5% up", "--sbatch", "--comment=a b", "--shard-sbatch", "--mem=1G"]
    done, (array, merge) = submit(*options, "--", ACLNN_RUNNER, *flags)
    common = [str(Path.cwd() / "5% up"), "4", str(ACLNN_RUNNER)]
    assert done.returncode == 0
    assert array[-8:] == [str(SCRIPTS / "shard.sh"), *common, *flags]
    assert merge[-4:] == [str(SCRIPTS / "merge.sh"), *common]
    assert {"--comment=a b", "--mem=1G", "--array=1-4"} <= set(array)
    assert {"--comment=a b", "--dependency=afterany:41"} <= set(merge)
    assert "--mem=1G" not in merge


def test_the_array_is_cancelled_if_the_merge_is_refused():
    done, calls = submit("--sbatch", "--refuse", "--", ACLNN_RUNNER, "-i", "cases.csv")
    assert (done.returncode, calls[-1]) == (2, ["scancel", "41"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "the runner's command must follow --"),
        (["--shards"], "--shards needs a value"),
        (["--shards", "0", "--", ACLNN_RUNNER], "--shards is '0'"),
        (["--", "./absent"], "the runner is './absent'"),
        (["--", ACLNN_RUNNER, "--junit=j.xml"], "leave out --junit"),
        (["--output-dir", ".", "--", ACLNN_RUNNER], "is not empty"),
    ],
)
def test_bad_usage_submits_nothing(words, message):
    done, calls = submit(*words)
    assert (done.returncode, calls) == (2, [])
    assert message in done.stderr
