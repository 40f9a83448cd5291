"""The README's example passes, and its failure is printed as the README shows it."""

import re

import pytest
from support import SOURCE
from verify.verdicts import opgate


def test_the_readme_is_true():
    blocks = re.findall(r"```\w*\n(.*?)```", (SOURCE / "README.md").read_text(), re.S)
    names = {}
    exec(blocks[0], names)
    with pytest.raises(opgate.GateFailure) as raised:
        exec(blocks[1], names)

    # Which of the row's elements is the worst depends on the processor's draws.
    def lines(text):
        return [re.sub(r"(?<=worst: result\[0, ).*", "", line) for line in text.splitlines()]

    assert lines(str(raised.value)) == lines(blocks[2])
