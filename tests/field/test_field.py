"""Kernels that are rebuilt from public reports, each judged from its ordinary example alone."""

import functools
import runpy
from pathlib import Path

import pytest
import torch
from support import IS_FULL
from user_kernels.probing import report_of

FILES = {f"{file.parent.name}/{file.stem}": file for file in Path(__file__).parent.glob("*/*.py")}
# The full tests take all, which needs ten minutes.
NAMES = sorted(FILES)[:: 1 if IS_FULL else 5]
# Its fault needs a sum of 32,767 terms.
THOROUGH = {"second/batched_matmul"}


@functools.cache
def parts_of(name):
    return runpy.run_path(FILES[name])


def report_on(name, kernel):
    torch.set_num_threads(1)
    parts = parts_of(name)
    options = parts.get("OPTIONS", {}) | {"probe": "thorough" if name in THOROUGH else True}
    return report_of(parts[kernel], parts["reference"], parts["example"](), **options)


@pytest.mark.parametrize("name", NAMES)
def test_the_good_kernel_passes_its_probes(name):
    report = report_on(name, "good")
    assert not any(row.failed for row in report.rows), report
    assert sum(row.outcome == "pass" for row in report.rows) > 50


@pytest.mark.parametrize("name", [name for name in NAMES if parts_of(name)["bad"]])
def test_the_bad_kernel_fails(name):
    assert "fail" in [row.outcome for row in report_on(name, "bad").rows]
