"""Times --validate on ever more rows, beside merely parsing the same cells in Python."""

import argparse
import ast
import csv
import itertools
import subprocess
import tempfile
import time
from pathlib import Path

SIZES = (25_000, 50_000, 100_000)


def write_repeated(cases: Path, rows: int, file: Path) -> None:
    with cases.open(newline="") as source, file.open("w", newline="") as target:
        header, *records = csv.reader(source)
        writer = csv.writer(target)
        writer.writerow(header)
        for index, (name, *cells) in zip(range(rows), itertools.cycle(records)):
            writer.writerow([f"{name}_{index}", *cells])


def parse_in_python(file: Path) -> None:
    with file.open(newline="") as stream:
        for record in csv.reader(stream):
            for cell in record:
                if cell.startswith(("(", "{")):
                    ast.literal_eval(cell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path)
    parser.add_argument("cases", type=Path)
    arguments = parser.parse_args()

    print(f"{'rows':>8}{'seconds':>9}{'us a row':>10}{'Python, seconds':>17}")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cases.csv")
        for rows in SIZES:
            write_repeated(arguments.cases, rows, file)
            start = time.perf_counter()
            subprocess.check_output([arguments.runner, "-i", file, "--validate"])
            seconds = time.perf_counter() - start
            parse_in_python(file)
            baseline = time.perf_counter() - start - seconds
            print(f"{rows:8}{seconds:9.2f}{seconds / rows * 1e6:10.1f}{baseline:17.1f}")


if __name__ == "__main__":
    main()
