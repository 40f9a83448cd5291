"""Faults in the source of the real CUDA kernel, which CMakeLists.txt writes there."""

import pytest
from support import ACLNN_RUNNER, ASSETS, BUILD, run

FLAGS = [f"--lib={BUILD}/tests/cuda/libseeded_cuda_sim.so", "--targets=cuda-sim", "--run=1"]


def failures(fault, *flags):
    result = run(ACLNN_RUNNER, ASSETS / "smoke_aclnn.csv", *FLAGS, *flags, SEEDED_FAULT=fault)
    failed = {
        row["testcase_name"]: row["reason"]
        for row in result.rows
        if row["precision_status"] == "FAIL"
    }
    assert result.status == (1 if failed else 0)
    return failed


def test_it_passes_with_no_fault():
    assert failures("none") == {}


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("missing_barrier", "NaN"),
        ("single_buffer", "outside the strict bound"),
        ("divergent_barrier", "which thread (32, 0, 0) does not reach"),
        ("shuffle_width", "outside the strict bound"),
        ("divergent_shuffle", "waits at a shuffle"),
        ("column_overrun", "were written"),
        ("row_overrun", "past the end were written"),
    ],
)
def test_the_bundled_cases_catch(fault, symptom):
    assert any(symptom in reason for reason in failures(fault).values())


def test_a_probe_catches_a_misaligned_vector_load():
    [reason] = failures("misaligned_load", "--ti=0", "--probe", "--fail-fast").values()
    assert "makes a misaligned 16-byte load" in reason


def test_the_bundled_cases_take_both_paths():
    fast, general = failures("fast_path_idle"), failures("general_path_idle")
    assert {"decode_f32_state", "decode_bf16_state", "padded_state_f32", "widest"} <= set(fast)
    assert {"odd_widths_f32", "odd_widths_bf16", "width_1"} <= set(general)
    assert len(fast) + len(general) == len(fast | general) == 12
