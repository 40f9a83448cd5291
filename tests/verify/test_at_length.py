"""The sweeps behind the tables of probes in docs/verdict.md."""

import subprocess
import sys

import pytest
from support import SOURCE
from user_kernels import opinfo, probing
from verify import published


def test_no_correct_kernel_of_the_zoo_fails_a_probe():
    assert [each for each in probing.sweep("correct", range(20)) if each.has_failed] == []


def test_each_hidden_fault_is_found():
    assert [each for each in probing.sweep("hidden", [0]) if not each.has_failed] == []


def test_published_kernels_fail_only_by_their_own_faults():
    assert published.failures().keys() == published.FAULTS.keys()


def test_pytorchs_own_kernels_pass_their_probes():
    found = opinfo.all_probed()
    alarms = {each.entry for each in found if each.outcome != "pass"}
    assert len(found) > 500
    assert len(alarms) <= 0.01 * len(found)
    assert alarms <= set(" ".join(opinfo.CAUSES_WITH_PROBES).split())


def test_the_seeded_faults_are_found_in_unknown_callables():
    command = [sys.executable, "-m", "zoo.unknown"]
    lines = subprocess.check_output(command, cwd=SOURCE / "tests", text=True).splitlines()
    caught = int(lines[-1].split()[0])
    assert caught >= 75
    if caught < 85:
        pytest.xfail(
            f"{caught} of 98 are caught, and the aim is 85; docs/verdict.md has the causes"
        )
