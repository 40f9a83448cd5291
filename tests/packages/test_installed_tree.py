"""What cmake --install gives, after it has been moved."""

import os
import shutil
from pathlib import Path

import pytest
from packages.projects import (
    INSTALLED_CASES,
    attempt,
    check_cases_pass,
    check_consumer,
    same_tools,
    setting,
    succeed,
)
from support import BUILD, HAS_TORCH, SOURCE, read_rows

CMAKE = setting("CMAKE_COMMAND")
CTEST = setting("CMAKE_CTEST_COMMAND")
ZOO = BUILD / "tests/zoo"
CASES = 'CASES "${OPGATE_ASSETS_DIR}/recurrent_gated_delta_rule/smoke_aclnn.csv"'
E2E_CASES = "RUNNER e2e " + CASES.replace("aclnn", "e2e")

needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="built without LibTorch")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    succeed(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def configure(prefix, text, languages="NONE"):
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(user {languages})\n"
        f"find_package(opgate REQUIRED)\nenable_testing()\n{text}\n"
    )
    return attempt(CMAKE, "-B", "build", *same_tools(), f"-DCMAKE_PREFIX_PATH={prefix}")


def run_gate(prefix, arguments, **environment):
    assert configure(prefix, f"opgate_add_gate(NAME gate {arguments})")[0] == 0
    flags = ["--test-dir", "build", "--output-on-failure", "--no-tests=error"]
    return attempt(CTEST, *flags, env=os.environ | environment)


def test_aclnn_runner_uses_the_trees_own_library(prefix):
    cases = prefix / INSTALLED_CASES / "smoke_aclnn.csv"
    rows = check_cases_pass([prefix / "bin/aclnn_runner"], cases)
    assert f"{prefix}/lib/libopgate_aclnn.so" in rows[0]["implementation"]


@needs_torch
def test_e2e_runner_uses_the_trees_own_library(prefix):
    cases = prefix / INSTALLED_CASES / "smoke_e2e.csv"
    succeed(prefix / "bin/e2e_runner", "-i", cases, "-o", "result.csv", "--ti", "0")
    rows = read_rows("result.csv")
    assert f"{prefix}/lib/libopgate_torch.so" in rows[0]["implementation"]


def test_the_command_finds_the_trees_own_folders(prefix):
    assert succeed(prefix / "bin/opgate", "path", "include") == str(prefix / "include/opgate")


def test_params_to_cases_finds_its_collector(prefix):
    cases = prefix / INSTALLED_CASES
    flags = ["--op", cases.name, "--rdv-file", cases / "rgdr_rdv_params.py", "--output-dir", "out"]
    succeed(prefix / "bin/params_to_cases", *flags)
    assert len(read_rows(f"out/aclnn_{cases.name}_rdv.csv")) == 276


def test_nothing_leads_back_to_the_checkout(prefix):
    assert not [file for file in prefix.rglob("*") if file.is_symlink()]
    assert (prefix / "lib/python/opgate/worker/main.py").is_file()
    binaries = [*prefix.glob("bin/*_*"), *prefix.glob("lib/*.so")]
    texts = [succeed("readelf", "--dynamic", *binaries), (prefix / "bin/opgate").read_text()]
    texts += [file.read_text() for file in prefix.glob("lib/cmake/opgate/*")]
    for text in texts:
        # The libraries that opgate needs stay where they were found.
        assert str(SOURCE) + "/" not in text.replace(str(SOURCE / ".toolchain"), "")


def test_the_consumer_gates_its_kernel(prefix, tmp_path):
    project = shutil.copytree(prefix / "share/opgate/examples/consumer", tmp_path / "consumer")
    # All cases and their probes would take long here, and the slow tests run them.
    script = project / "CMakeLists.txt"
    script.write_text(
        script.read_text().replace("PROBE standard", "ARGS -t no_optionals,only_accepted")
    )
    check_consumer(project, tmp_path / "build", *same_tools(), f"-DCMAKE_PREFIX_PATH={prefix}")


@needs_torch
def test_a_program_links_both_libraries(prefix):
    example = prefix / "share/opgate/examples/c_api.c"
    text = f"""find_package(opgate REQUIRED COMPONENTS torch)
        add_executable(program "{example}")
        target_link_libraries(program opgate::torch opgate::aclnn)"""
    assert configure(prefix, text, "C")[0] == 0
    succeed(CMAKE, "--build", "build")
    assert f"{prefix}/lib/libopgate_torch.so" in succeed("ldd", "build/program")
    succeed("build/program")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_pkg_config_builds_the_c_example(prefix):
    def ask(*flags):
        environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        return succeed("pkg-config", *flags, "opgate", env=environment)

    example = Path(ask("--variable=assetsdir")).parent / "examples/c_api.c"
    flags = [*ask("--cflags", "--libs").split(), f"-Wl,-rpath,{ask('--variable=libdir')}"]
    succeed(setting("CMAKE_C_COMPILER"), "-std=c99", example, *flags, "-o", "program")
    succeed("./program")
    assert Path(ask("--variable=aclnn_runner")).samefile(prefix / "bin/aclnn_runner")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (CASES, "LIBRARY needs a value"),
        (CASES + " LIBRARY ${UNSET}", "LIBRARY needs a value"),
        (CASES + ' LIBRARY "${UNSET}"', "LIBRARY needs a value"),
        (CASES + ' LIBRARY "${UNSET}" libruntime.so', "LIBRARY has an empty entry"),
        (CASES + " LIBRARY opgate::aclnn", "opgate's own"),
        (CASES + " LIBRARY opgate::acl_headers", "must be SHARED or MODULE"),
        (CASES + " LIBRARY misspelt", "neither a target"),
        (CASES + " LIBRARY libmine.so ARGS --lib other.so", "ARGS has --lib"),
        (CASES + " LIBRARY libmine.so SUPPORTS ${UNSET}", "SUPPORTS needs a value"),
        (CASES + " LIBRARY libmine.so RUNNER torch", "must be aclnn or e2e"),
        (CASES + " LIBRARY libmine.so REPORTS pdf", "junit, json and html"),
        ("CASES ${UNSET} LIBRARY libmine.so", "CASES needs a value"),
        ("CASE cases.csv LIBRARY libmine.so", "unknown arguments: CASE"),
    ],
)
def test_a_wrong_gate_does_not_configure(prefix, arguments, message):
    status, output = configure(prefix, f"opgate_add_gate(NAME gate {arguments})")
    assert status != 0
    assert message in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("LIBRARY libnever_built.so", "is not a file"),
        ("LIBRARY $<$<BOOL:>:libmine.so>", "is not a file"),
        ("LIBRARY ${opgate_DIR}/../..", "is not a file"),
        ("LIBRARY $<TARGET_FILE:opgate::aclnn>", "opgate's own"),
        (f"LIBRARY {ZOO}/libzoo_misspelt.so", "does not define"),
        (f"LIBRARY {BUILD}/lib/libforeach_aclnn.so", "no file under test defines"),
        (f"LIBRARY {ZOO}/libzoo.so ARGS --validate", "nothing was gated"),
    ],
)
def test_a_gate_never_passes_on_our_kernel(prefix, arguments, message):
    ours = str(prefix / "lib/libopgate_aclnn.so")
    status, output = run_gate(prefix, f"{CASES} {arguments}", OPGATE_LIBRARY_PATH=ours)
    assert status != 0
    assert message in output


@pytest.mark.parametrize(
    ("cases", "library"), [(CASES, "aclnn"), pytest.param(E2E_CASES, "torch", marks=needs_torch)]
)
def test_a_stripped_copy_of_our_library_is_still_ours(prefix, cases, library):
    succeed(setting("CMAKE_STRIP"), prefix / f"lib/libopgate_{library}.so", "-o", "libmine.so")
    status, output = run_gate(prefix, f"{cases} LIBRARY libmine.so")
    assert status != 0
    assert "opgate's own" in output


def test_a_gate_takes_a_stack_with_probes_and_supports(prefix):
    Path("supports.json").write_text('{"recurrent_gated_delta_rule": {"sizes": {"Dk": 32}}}')
    stack = " ".join(f"{ZOO}/libzoo_{part}.so" for part in ("operator", "runtime", "descriptors"))
    status, _ = run_gate(
        prefix,
        f"{CASES} LIBRARY {stack} PROBE invalid SUPPORTS supports.json OUTPUT_DIRECTORY out"
        " ARGS -t no_optionals,width_1 --run 1 --seed 7 PROPERTIES TIMEOUT 300",
        OPGATE_LIBRARY_PATH=str(prefix / "lib/libopgate_aclnn.so"),
    )
    assert status == 0
    rows = {row["testcase_name"]: row for row in read_rows("build/out/gate.smoke_aclnn.csv")}
    assert len(rows) > 2
    assert rows["width_1"]["outcome"] == "skip"
    assert rows["no_optionals"]["seed"] == "7"
    assert "libzoo_operator.so" in rows["no_optionals"]["implementation"]


@needs_torch
def test_a_gate_runs_e2e_cases(prefix):
    assert run_gate(prefix, f"{E2E_CASES} LIBRARY {ZOO}/libzoo_torch.so ARGS --ti 0")[0] == 0
    (row,) = read_rows("build/opgate-results/gate.smoke_e2e.csv")
    assert "libzoo_torch.so" in row["implementation"]
