"""Each operator's model shapes on the C API, the torch operator and plain PyTorch.

It leaves each operator's reports in the folder, with a plot of all, and prints a Markdown table.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

ASSETS = Path(__file__).resolve().parents[1] / "assets"
PLAIN = [f"--import={ASSETS}/plain_pytorch.py", "--provider=plain=plain_pytorch.FORMULAS", "-c"]
PROVIDERS = {
    "C API": "#1a7f4b",
    "torch eager": "#7cc5a0",
    "plain eager": "#b5bcc7",
    "plain compiled": "#5b6675",
}
# No cache of today holds this much.
LARGE_BYTES = 100 << 20


@dataclass
class Case:
    name: str
    by_provider: dict[str, dict[str, Any]]

    def figure(self, provider: str, name: str = "median_us") -> float:
        return float(self.by_provider[provider][name])

    def is_large(self) -> bool:
        return self.figure("C API", "bytes") > LARGE_BYTES

    def is_slower(self, provider: str) -> bool:
        """Than the better of plain PyTorch, beyond the noise of both."""
        best = min(
            self.figure(plain, "upper_quartile_us") for plain in ("plain eager", "plain compiled")
        )
        return self.figure(provider, "lower_quartile_us") > best


def measure(programs: Path, operator: str, folder: Path, flags: list[str]) -> list[Case]:
    stem = folder / operator
    common = [
        "--bench",
        "--run=1",
        "--warmup=false",
        "--print=false",
        f"--output={stem}_result.csv",
        f"--json={stem}.json",
        *flags,
    ]
    joined = [f"--beside={stem}.json", f"--html={stem}.html", f"--bench-csv={stem}.csv"]
    for path, more in (("aclnn", []), ("e2e", joined), ("e2e", joined + PLAIN)):
        cases = ASSETS / operator / f"models_{path}.csv"
        done = subprocess.run(
            [programs / f"{path}_runner", "-i", cases, *common, *more],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(done.stdout + done.stderr)
    found: dict[str, Case] = {}
    for entry in json.loads(stem.with_suffix(".json").read_text())["timings"]:
        name = f"{operator} {entry['case']}"
        found.setdefault(name, Case(name, {})).by_provider[entry["provider"]] = entry
    return list(found.values())


def table_line(case: Case) -> str:
    ours = case.figure("C API")
    cells = [
        case.name,
        f"{case.figure('C API', 'bytes') / 2**20:.3g}",
        f"{ours:.1f}",
        f"{case.figure('C API', 'share_of_ceiling'):.0%}",
    ]
    cells += [f"{case.figure(provider) / ours:.1f}" for provider in list(PROVIDERS)[1:]]
    return f"| {' | '.join(cells)} |"


def plot(cases: list[Case]) -> str:
    left, full, bar = 330, 400, 6
    step = bar * (len(PROVIDERS) + 1)
    height = 44 + step * len(cases)
    parts = [f'<rect width="{left + full + 70}" height="{height}" fill="white"/>']
    for index, (provider, colour) in enumerate(PROVIDERS.items()):
        x = left + 115 * index
        parts.append(f'<rect x="{x}" y="6" width="10" height="10" fill="{colour}"/>')
        parts.append(f'<text x="{x + 14}" y="15">{provider}</text>')
    for share in (0, 0.5, 0.8, 1):
        x = left + round(share * full)
        parts.append(f'<path d="M{x} 24V{height - 20}" stroke="#d9dee5"/>')
        parts.append(f'<text x="{x}" y="{height - 6}" text-anchor="middle">{share:.0%}</text>')
    parts.append(
        f'<text x="{left - 24}" y="{height - 6}" text-anchor="end">share of the ceiling</text>'
    )
    for row, case in enumerate(cases):
        y = 27 + row * step
        parts.append(
            f'<text x="{left - 8}" y="{y + 16}" text-anchor="end">{escape(case.name)}</text>'
        )
        for index, (provider, colour) in enumerate(PROVIDERS.items()):
            length = round(full * min(case.figure(provider, "share_of_ceiling"), 1.15))
            place = f'x="{left}" y="{y + index * bar}"'
            parts.append(f'<rect {place} width="{length}" height="{bar}" fill="{colour}"/>')
    size = f'width="{left + full + 70}" height="{height}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the runners.")
    parser.add_argument("programs", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", help="an operator; repeats")
    arguments, flags = parser.parse_known_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    print("| Case | MiB | C API, µs | Ceiling | Torch operator | Plain eager | Plain compiled |")
    print("|---" * 7 + "|")
    cases: list[Case] = []
    for operator in arguments.only or sorted(
        file.parent.name for file in ASSETS.glob("*/models_aclnn.csv")
    ):
        for case in measure(arguments.programs, operator, arguments.folder, flags):
            print(table_line(case), flush=True)
            cases.append(case)
    for provider in ("C API", "torch eager"):
        slower = [case.name for case in cases if case.is_slower(provider)]
        print(f"{provider} is slower than plain PyTorch at: {', '.join(slower) or 'no shape'}")
    (arguments.folder / "operators.svg").write_text(
        plot([case for case in cases if case.is_large()])
    )


if __name__ == "__main__":
    main()
