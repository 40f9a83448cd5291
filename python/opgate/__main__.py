"""The command `opgate`."""

import argparse
import importlib.metadata
import importlib.util
import sys

from opgate.native.tree import PLACES, place_of
from opgate.problems import command


def main() -> int:
    version = f"opgate {importlib.metadata.version('opgate')}"
    parser = argparse.ArgumentParser(prog="opgate")
    parser.add_argument("--version", action="version", version=version)
    add = parser.add_subparsers(dest="command", required=True).add_parser
    verify = add(
        "verify",
        help="judge solutions to problems of KernelBench, FlashInfer-Bench or SOL-ExecBench",
    )
    command.add_flags(verify)
    add("doctor", help="show the versions, the devices, and the checks that work on each")
    add("path", help="print a folder that comes with opgate").add_argument("name", choices=PLACES)
    flags = parser.parse_args()
    if flags.command == "path":
        print(place_of(flags.name))
        return 0
    if importlib.util.find_spec("torch") is None:
        parser.exit(
            2,
            f"{version}: {sys.executable} has no PyTorch, so only aclnn_runner and params_to_cases "
            "work; install PyTorch 2.4 or later\n",
        )
    if flags.command == "verify":
        return command.verify(verify, flags)
    from opgate.doctor import examine

    return examine()


if __name__ == "__main__":
    sys.exit(main())
