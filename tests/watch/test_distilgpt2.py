"""The tests of test_gpt2.py, on distilbert/distilgpt2 from the model hub."""

import pytest
from watch import swaps
from watch.test_gpt2 import (  # noqa: F401
    dtype,
    test_a_whole_model_is_verified_against_another,
    test_a_wrong_swap_is_traced_to_its_module,
    test_right_swaps_pass_and_change_no_token,
)


@pytest.fixture
def make():
    return swaps.distilgpt2
