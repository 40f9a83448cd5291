"""Probes that are hard on a correct kernel of the zoo. None may fail it."""

import pytest
import torch
from user_kernels.scores import all_families
from user_kernels.zoo import row_of

EXPERTS = "first", "mixture_of_experts", "separate_launches"
HARD = {
    "rounding decides the router's choices": (*EXPERTS, 6, "D=16+far_below:w_router"),
    "a scale comes out as a power of two": (
        *("first", "int8_per_token", "multiplies_by_reciprocal"),
        *(10, "large:x"),
    ),
    "three keys tie once they are rounded": (*EXPERTS, 2, "A=32+D=1+far_above:w_router"),
    "a sum is taken from an output far from zero": (
        *("first", "attention_backward", "flash"),
        *(8, "far_above:v"),
    ),
    "an operand is scaled by nearly 1": (
        *("second", "chunked_scan", "chunks_of_32"),
        *(6, "A=7+B=2+C=27+D=27"),
    ),
}


@pytest.mark.parametrize("case", HARD)
def test_a_correct_kernel_does_not_fail_where(case):
    folder, name, variant, seed, probe = HARD[case]
    family = all_families()[folder, name]
    kernel = next(each for each in family.correct if each.__name__ == variant)
    torch.manual_seed(seed)
    args = family.example(torch.bfloat16)
    assert not row_of(kernel, family.reference, args, seed=seed, only=probe).failed
