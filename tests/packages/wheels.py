"""What a new user does first, once a wheel is installed."""

import re
from pathlib import Path

from packages.projects import check_cases_pass, succeed
from support import SOURCE

NOTHING_ACTIVATED = {"PATH": "/usr/bin:/bin"}
VERIFIES = """
import ctypes, pytest

def overruns(x, weight):
    out = torch.empty_like(x).copy_(kernel(x, weight))
    ctypes.memset(out.data_ptr() + out.nbytes, 0, out.element_size())
    return out

def changes_its_input(x, weight):
    return x.copy_(kernel(x, weight))

@pytest.mark.parametrize(
    ("wrong", "text"), [(overruns, "2 bytes past the end"), (changes_its_input, "changes x")]
)
def test_it_fails(wrong, text):
    with pytest.raises(opgate.GateFailure, match=text):
        opgate.verify(wrong, reference, (x, weight))
"""


def check_first_steps(programs):
    def output_of(program, *words):
        return succeed(programs / program, *words, env=NOTHING_ACTIVATED)

    assert re.fullmatch(r"opgate [\d.]+", output_of("opgate", "--version"))
    examined = output_of("opgate", "doctor")
    assert "site-packages/opgate/_native" in examined
    assert "overruns: checked" in examined

    example = re.search(r"```python\n(.*?)```", (SOURCE / "README.md").read_text(), re.S)[1]
    Path("test_verify.py").write_text(example + VERIFIES)
    output = output_of("python", "-m", "pytest", "--opgate-html=verify.html", "test_verify.py")
    assert "2 failed as their tests expect" in output

    cases = Path(output_of("opgate", "path", "assets"), "recurrent_gated_delta_rule")
    check_cases_pass([programs / "aclnn_runner"], cases / "smoke_aclnn.csv", env=NOTHING_ACTIVATED)
