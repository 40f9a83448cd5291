"""The case files in assets/ are what their param sets give."""

import pytest
from converters.converting import ACLNN_FILE, E2E_FILE, call, convert
from converters.meaning import digest_of
from support import ASSETS, SOURCE

PARAM_SETS = sorted(SOURCE.glob("assets/*/*_params.py"))

# Of the release sweep's files as TTK users have them, which the converter did not write.
ORIGINAL_DIGESTS = {
    ACLNN_FILE: "6cb02f45b88c6703ab0a24dc562f62d031aad78809a0ace88337a34f11569ae9",
    E2E_FILE: "62043f9a9198e739c8632473920883bc6a886469585c5ccc94f630011e69b027",
}


@pytest.mark.parametrize("file", PARAM_SETS, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_the_bundled_files_are_up_to_date(file):
    name = file.stem.removesuffix("_params")
    flags = ["--op", file.parent.name, "--rdv-file", file, "--output-dir", file.parent]
    result = call(*flags, "--name", name, "--check")
    assert (result.status, result.stderr) == (0, "")
    assert "up to date" in result.stdout


def test_every_bundled_file_has_a_param_set():
    made = {
        file.with_name(file.name.replace("params.py", f"{path}.csv"))
        for file in PARAM_SETS
        for path in ("aclnn", "e2e")
    }
    assert set(SOURCE.glob("assets/*/*.csv")) == made


def test_the_release_sweep_means_what_the_original_files_do():
    result = convert(ASSETS / "rgdr_rdv_params.py")
    assert (result.status, len(result.rows)) == (0, 276)
    assert {file: digest_of(file) for file in ORIGINAL_DIGESTS} == ORIGINAL_DIGESTS
