"""The command `opgate verify`."""

import argparse
import os
import re
import signal
import sys
from pathlib import Path

from opgate.core.errors import Problem

DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def _bytes(text: str) -> int:
    if not (found := re.fullmatch(r"(?i)(\d+(?:\.\d+)?) ?([KMGT]?)i?B?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no size, such as 512M or 8G")
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2].upper() or " "))


def _shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)) or not 0 < int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


def _whole(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number from 0 to 2**32 - 1")
    return int(text)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The exit status is 0 for a pass, 1 for a failure, and 2 where something was not judged. "
        "Solutions run with your rights: this is no sandbox."
    )
    add = parser.add_argument
    add("problem", type=Path, help="a Python file, a definition, or a folder of them")
    add("solution", type=Path, help="a Python file, a solution's JSON, or a folder of them")
    for kind in ("json", "html", "junit"):
        add(f"--{kind}", type=Path, metavar="FILE", help="write this report")
    add("--workloads", type=Path, metavar="FILE", help="a definition's, if they lie elsewhere")
    add("--device", help="cuda if there is a GPU, and else cpu")
    add("--dtype", type=lambda text: DTYPES.get(text, text), choices=list(DTYPES.values()))
    add(
        "--compute-dtype",
        choices=["float32", "tf32", "float16", "bfloat16"],
        help="declare a precision",
    )
    add("--probe", nargs="?", default="on", const="on", help="on, off, thorough, or kinds of probe")
    add("--skip", default="", metavar="WORDS", help="kinds of probe, or words of their labels")
    add("--memory", type=_bytes, default="1G", help="make larger problems smaller (1G)")
    add(
        "--timeout",
        type=float,
        default=300,
        metavar="SECONDS",
        help="for loading, and for a call (300)",
    )
    add("--seed", type=_whole, default=0)
    add("-j", "--jobs", type=_whole, default=1, help="solutions to judge at once (1)")
    add("--resume", action="store_true", help="keep the rows of --json, and run the rest")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run only that part")
    add(
        "--merge", type=Path, nargs="+", default=[], metavar="FILE", help="take all rows from these"
    )


def verify(parser: argparse.ArgumentParser, flags: argparse.Namespace) -> int:
    if flags.resume and not flags.json:
        parser.error("--resume needs --json")
    if not (flags.jobs and 0 < flags.timeout < 1e6):
        parser.error("--jobs and --timeout must be positive, and --timeout below a million")
    # A solution's process and its judge's take turns, so neither should spin while it waits.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from opgate.problems.runs import run

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(flags)
    except (Problem, OSError) as error:
        print(f"opgate: {error}", file=sys.stderr)
        return 2
