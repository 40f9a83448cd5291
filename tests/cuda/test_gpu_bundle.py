"""./dev gpu-check on a machine with no GPU, in a copy of the source that has no .toolchain/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import SOURCE


def test_the_bundle_builds_and_runs_up_to_the_device_check(tmp_path):
    toolchain = str(SOURCE / ".toolchain")
    path = os.pathsep.join(each for each in os.get_exec_path() if not each.startswith(toolchain))
    for tool in ("nvcc", "g++", "cmake", "ninja"):
        if shutil.which(tool, path=path) is None:
            pytest.skip(f"this machine has no {tool} of its own")
    bundle = tmp_path / "bundle.tar.xz"
    subprocess.run(
        [sys.executable, SOURCE / "packaging/gpu_check/make_bundle.py", toolchain, bundle],
        check=True,
    )
    assert bundle.stat().st_size < 50 << 20
    copy = shutil.copytree(
        SOURCE, tmp_path / "a copy", ignore=shutil.ignore_patterns(".*", "build")
    )

    environment = {"PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([copy / "dev", "gpu-check", bundle.name], env=environment, check=False)
    report = (copy / "build/gpu-check/report.md").read_text()
    assert done.returncode == 1
    assert "| build | pass |" in report
    assert "| device | FAIL |" in report
    assert "cuda absent: " in report

    build = copy / "build/gpu-check/build"
    headers = subprocess.check_output(
        ["ninja", "-C", build, "-t", "deps"], env=environment, text=True
    )
    libraries = subprocess.check_output(
        ["ldd", build / "bin/aclnn_runner"], env=environment, text=True
    )
    assert toolchain not in headers + libraries + Path(build, "build.ninja").read_text()
    cases = copy / "assets/recurrent_gated_delta_rule/smoke_aclnn.csv"
    subprocess.run(
        [build / "bin/aclnn_runner", "-i", cases, "--targets=cpu,cuda-sim", "--require-targets"],
        env=environment,
        check=True,
    )
