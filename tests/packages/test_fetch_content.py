"""examples/consumer, with opgate as a part of its build."""

import shutil

import pytest
from packages.projects import KEPT, check_consumer, copy_checkout, same_tools, setting
from support import SOURCE


def test_the_consumer_gates_its_kernel_through_a_git_url(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = copy_checkout(tmp_path / "opgate")
    project = shutil.copytree(SOURCE / "examples/consumer", tmp_path / "consumer")
    # The same path each time lets ccache help.
    build = KEPT / "fetch_content"
    shutil.rmtree(build, ignore_errors=True)
    check_consumer(
        project,
        build,
        *same_tools(),
        f"-DCMAKE_PREFIX_PATH={setting('CMAKE_PREFIX_PATH')}",
        f"-DOPGATE_GIT_URL={repository.as_uri()}",
    )
