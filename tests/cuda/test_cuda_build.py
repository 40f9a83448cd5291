"""What the library with the CUDA back end is made of, and how it acts without a GPU."""

import os
import re
import subprocess

import pytest
from support import BUILD, LIB

LIBRARY = LIB / "libopgate_aclnn.so"


def test_it_links_no_part_of_cuda():
    needed = re.findall(
        r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    )
    assert "libc.so.6" in needed
    assert not [name for name in needed if "cuda" in name or "nv" in name]
    assert ".nv_fatbin" in subprocess.check_output(
        ["readelf", "--sections", "--wide", LIBRARY], text=True
    )


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("", None),
        ("cpu", None),
        ("cuda", "OPGATE_TARGET is 'cuda', which cannot run here: "),
        ("cuda-sim", "link libopgate_cuda_sim.so"),
        ("tpu", "OPGATE_TARGET is 'tpu'; it must be one of cpu, "),
    ],
)
def test_a_native_program_takes_its_back_end_from_the_environment(target, error):
    done = subprocess.run(
        [BUILD / "examples/example_c_api"],
        env=os.environ | {"OPGATE_TARGET": target},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode == 0) == (error is None)
    assert (error or "") in done.stderr
