"""Gates the operator: run `pytest` in this folder."""

import pytest
import torch
from swiglu import faulty_swiglu, reference, swiglu

import opgate

CASES = [
    {"name": "decode", "shapes": [(1, 4096), (1, 4096)], "dtypes": torch.bfloat16},
    {"name": "prefill", "shapes": [(37, 256), (37, 256)], "dtypes": torch.float32},
]


class Shapes:
    """With these, probes try other sizes too."""

    tensors = {"gate": "T D", "up": "like gate"}


def test_compiled() -> None:
    opgate.check(swiglu, cases=CASES, golden=reference, compile=True)


@opgate.parametrize(
    swiglu, cases=CASES, targets=["cpu", "cuda"], golden=reference, spec=Shapes, probe=True
)
def test_probes(case: opgate.Case) -> None:
    case.check()


def test_the_probes_find_the_faulty_tail() -> None:
    with pytest.raises(opgate.GateFailure, match=r"decode@D=1: result: 3 of 3 elements"):
        opgate.check(faulty_swiglu, cases=CASES[:1], golden=reference, spec=Shapes, probe=True)
