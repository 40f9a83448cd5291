"""All of the family's cases under inductor, and all probes in compiled graphs."""

import pytest
from support import E2E_RUNNER, FAMILY, cases_of, family_rows, run

COMPILED = ["-c", "-d", "--eager=false", "--run=1", "--warmup=false"]


def test_every_case_passes_under_inductor():
    assert set(run(E2E_RUNNER, family_rows("e2e"), *COMPILED).column("outcome")) == {"pass"}


@pytest.mark.parametrize("operator", FAMILY)
def test_probes_pass_in_a_traced_graph(operator):
    """Inductor would take a second for each. This back end traces and functionalises as it does."""
    flags = ["--ti=0", "--probe", "--compile-backend=aot_eager", *COMPILED]
    assert set(run(E2E_RUNNER, cases_of(operator, "e2e"), *flags).column("outcome")) == {"pass"}
