"""aclnn_runner from Debian's cross compiler, under qemu-user."""

from packages import debian
from packages.projects import KEPT, check_cases_pass, succeed
from support import ASSETS, OPERATORS, cases_of, read_rows


def test_it_passes_the_bundled_cases_and_probes():
    debian.require("g++-aarch64-linux-gnu", "qemu-user")
    sysroot = KEPT / "sysroot"
    stamp = sysroot / "libraries.txt"
    if not stamp.exists() or stamp.read_text().split() != debian.LIBRARIES:
        succeed(debian.RECIPES / "make_sysroot.sh", "arm64", sysroot)
        stamp.write_text("\n".join(debian.LIBRARIES))
    folder = KEPT / "aarch64"
    cross = ["--toolchain", debian.RECIPES / "aarch64.cmake", f"-DCMAKE_SYSROOT={sysroot}"]
    debian.build(folder, [*cross, "-DOPGATE_TESTS=OFF"], ["aclnn_runner"])

    runner = folder / "bin/aclnn_runner"
    assert "Machine: AArch64" in succeed("readelf", "--file-header", runner, env=debian.SYSTEM)
    emulated = debian.SYSTEM | {
        "QEMU_LD_PREFIX": str(sysroot),
        "OPGATE_WORKER_LAUNCHER": "qemu-aarch64",
    }
    cases = ASSETS / "smoke_aclnn.csv"
    for operator in OPERATORS:
        check_cases_pass(["qemu-aarch64", runner], cases_of(operator), env=emulated)

    flags = [
        "-i",
        cases,
        "-o",
        "probes.csv",
        "-t",
        "no_optionals",
        "--probe",
        "--run",
        "1",
        "--warmup",
        "false",
    ]
    succeed("qemu-aarch64", runner, *flags, env=emulated)
    outcomes = [row["outcome"] for row in read_rows("probes.csv")]
    assert outcomes.count("pass") > 10
