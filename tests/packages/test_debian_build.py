"""aclnn_runner from Debian's g++, CMake and libraries, whose Highway is an old one."""

from packages import debian
from packages.projects import KEPT, check_cases_pass, succeed
from support import OPERATORS, cases_of

UNIT_TESTS = ["aclnn_api_test", "engine_test", "operator_test"]


def test_it_passes_the_unit_tests_and_the_bundled_cases():
    debian.require("g++", "libgmock-dev", "libbenchmark-dev", *debian.LIBRARIES)
    folder = KEPT / "debian"
    debian.build(folder, [], ["aclnn_runner", *UNIT_TESTS])

    runner = folder / "bin/aclnn_runner"
    assert ".toolchain" not in succeed("ldd", runner, env=debian.SYSTEM)
    for operator in OPERATORS:
        check_cases_pass([runner], cases_of(operator), env=debian.SYSTEM)
    for program in UNIT_TESTS:
        succeed(folder / "tests" / program, "--gtest_brief=1", env=debian.SYSTEM)
