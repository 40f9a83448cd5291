"""Measures verify's tables, and writes them into docs/verdict.md.

usage: python -m user_kernels.tables [zoo] [random] [opinfo]
"""

import sys
from collections import Counter

import torch
from user_kernels import opinfo, scores
from zoo.tables import write_tables


def line(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def zoo_table():
    found = scores.scores_over(range(20))
    for score in found:
        if not score.is_right:
            print(score)
    lines = [
        line("Set", "Kernels", "Runs", "`verify`", "`allclose(1e-2)`", "FlashAttention's rule")
    ]
    lines.append("|---" * 6 + "|")
    for folder in scores.SETS:
        for kind in ("correct", "subtle", "gross"):
            runs = [each for each in found if (each.folder, each.kind) == (folder, kind)]
            passed = [
                sum(each.outcome == "pass" for each in runs),
                sum(each.passes_allclose for each in runs),
                sum(each.passes_flash_attentions_rule for each in runs),
            ]
            kernels = len({(each.family, each.kernel) for each in runs})
            counts = (f"{count:,}" for count in (len(runs), *passed))
            lines.append(line(folder.title(), f"{kernels} {kind}", *counts))
    return lines


def random_table():
    alarms = scores.false_alarms(range(scores.RANDOM_CASES))
    print(*alarms, sep="\n")
    outcomes = Counter(each[-2] for each in alarms)
    passed = scores.RANDOM_CASES - len(alarms)
    return [
        line("Cases", "Pass", "Undecided", "Fail"),
        "|---" * 4 + "|",
        line(
            f"{scores.RANDOM_CASES:,}",
            f"{passed:,}",
            outcomes["undecided"],
            len(alarms) - outcomes["undecided"],
        ),
    ]


def opinfo_table():
    found = opinfo.all_outcomes()
    lines = [line("Dtype", "Samples", "Pass", "Changed by 1.02", "Of those, fail")]
    lines.append("|---" * 5 + "|")
    for dtype in (*opinfo.DTYPES, None):
        part = [each for each in found if dtype in (None, each.dtype)]
        changed = [each.scaled for each in part if each.scaled]
        passed = sum(each.outcome == "pass" for each in part) / len(part)
        failed = changed.count("fail") / len(changed)
        name = str(dtype).removeprefix("torch.") if dtype else "**All**"
        lines.append(
            line(name, f"{len(part):,}", f"{passed:.2%}", f"{len(changed):,}", f"{failed:.1%}")
        )
    rough = sum("rougher than its formula" in each.reason for each in found)
    lines += [
        "",
        f"Of those that pass, {rough} do so only because the reference as written is as inexact.",
    ]
    lines += ["", line("Entries that do not pass", "Samples", "Cause"), "|---" * 3 + "|"]
    alarms = Counter(each.entry for each in found if each.outcome != "pass")
    for entries, cause in opinfo.CAUSES.items():
        if names := [entry for entry in entries.split() if entry in alarms]:
            count = sum(map(alarms.pop, names))
            lines.append(line(", ".join(f"`{entry}`" for entry in names), count, cause))
    for each in found:
        if each.outcome != "pass" and each.entry in alarms:
            print(each)
    return lines + [line(f"`{entry}`", count, "Not known") for entry, count in alarms.items()]


if __name__ == "__main__":
    torch.set_num_threads(1)
    tables = {"zoo": zoo_table, "random": random_table, "opinfo": opinfo_table}
    for name in sys.argv[1:] or tables:
        write_tables({name: tables[name]()})
