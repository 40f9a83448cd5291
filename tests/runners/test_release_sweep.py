"""The 276-case release sweep, whole. It needs about 5 GiB of memory."""

import pytest
from support import ACLNN_RUNNER, ASSETS, E2E_RUNNER, run

ONCE = ["--run=1", "--warmup=false"]


@pytest.mark.parametrize("standard", ["strict", "isclose"])
def test_on_the_c_api(standard):
    result = run(ACLNN_RUNNER, ASSETS / "rgdr_rdv_aclnn.csv", "--compare", standard, *ONCE)
    assert (result.status, result.column("outcome")) == (0, ["pass"] * 276)


def test_eager_and_compiled():
    result = run(E2E_RUNNER, ASSETS / "rgdr_rdv_e2e.csv", "-c", *ONCE)
    assert (result.status, result.column("outcome")) == (0, ["pass"] * 276)
    assert all('"graphs_compiled": 1' in each for each in result.column("graph_cst_kernel_details"))
