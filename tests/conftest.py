import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: the test sees the machine's GPUs")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch, request):
    """Each test works in a folder of its own, with none of the user's settings."""
    monkeypatch.chdir(tmp_path)
    if request.node.get_closest_marker("gpu") is None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name in (
        "OPGATE_NUM_THREADS",
        "OPGATE_TEST_TARGETS",
        "OPGATE_TARGET",
        "OPGATE_SIM_ORDER",
        "OPGATE_LIBRARY_PATH",
        "NO_COLOR",
        "NPU_DUMP_PATH",
        "OPGATE_PYTHON",
        "TTK_OP_API_HEADER_PATH",
        "TTK_OP_API_SO_PATH",
    ):
        monkeypatch.delenv(name, raising=False)
    # Inductor would spend seconds of each run on trying the toolchain's compiler out.
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")
