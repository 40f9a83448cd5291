"""./dev package, and its package in a new environment once the checkout is gone."""

import shutil
from pathlib import Path

import pytest
from packages.projects import (
    INSTALLED_CASES,
    check_cases_pass,
    check_consumer,
    copy_checkout,
    succeed,
)

NOTHING_ACTIVATED = {"PATH": "/usr/bin:/bin"}


def test_the_installed_package_works_without_the_checkout(tmp_path):
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not conda or not shutil.which("git"):
        pytest.skip("it needs git, and micromamba, mamba or conda")
    checkout = copy_checkout(tmp_path / "checkout")
    succeed(checkout / "dev", "package", "conda")
    channel = tmp_path / "channel"
    for platform in ("linux-64", "noarch"):
        shutil.copytree(checkout / "build/channel" / platform, channel / platform)
    shutil.rmtree(checkout)

    prefix = tmp_path / "environment"
    channels = ["--override-channels", "--channel", channel.as_uri(), "--channel", "conda-forge"]
    succeed(conda, "create", "--yes", "--prefix", prefix, *channels, "opgate", "cmake", "ninja")
    check_environment(prefix)
    shutil.rmtree(prefix)


def check_environment(prefix):
    programs, cases = prefix / "bin", prefix / INSTALLED_CASES
    for command, file in [
        ([programs / "aclnn_runner"], "smoke_aclnn.csv"),
        ([programs / "e2e_runner", "-c"], "smoke_e2e.csv"),
    ]:
        rows = check_cases_pass(command, cases / file, env=NOTHING_ACTIVATED)
        assert all(f"{prefix}/lib/" in row["implementation"] for row in rows)
    assert all(row["graph_cst_precision"] for row in rows)

    project = shutil.copytree(prefix / "share/opgate/examples/consumer", Path("consumer").resolve())
    check_consumer(
        project,
        project / "build",
        "-GNinja",
        f"-DCMAKE_MAKE_PROGRAM={programs}/ninja",
        f"-DCMAKE_CXX_COMPILER={programs}/x86_64-conda-linux-gnu-g++",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_BUILD_TYPE=Release",
        tools=programs,
        env=NOTHING_ACTIVATED,
    )
