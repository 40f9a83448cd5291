from support import E2E_RUNNER, SOURCE, run


def test_the_stock_operators_pass_under_inductor():
    result = run(E2E_RUNNER, SOURCE / "examples/stock_operators.csv", "-c", "-d", "--run=1")
    assert (result.status, set(result.column("outcome"))) == (0, {"pass"})
    assert all("(inductor, static shapes)" in each for each in result.column("implementation"))
