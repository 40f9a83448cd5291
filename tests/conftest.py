import pytest


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, with none of the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in (
        "OPGATE_NUM_THREADS",
        "OPGATE_TEST_TARGETS",
        "OPGATE_LIBRARY_PATH",
        "NO_COLOR",
        "NPU_DUMP_PATH",
    ):
        monkeypatch.delenv(name, raising=False)
