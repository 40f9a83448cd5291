"""Prepare, replay, dumps and the manual_*_binaries columns."""

import hashlib
import json
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import (
    ACLNN_RUNNER,
    ASSETS,
    FOREACH_ACLNN_RUNNER,
    SOURCE,
    read_rows,
    run,
    write_rows,
    zoo,
)

BUNDLED = {row["testcase_name"]: row for row in read_rows(ASSETS / "smoke_aclnn.csv")}
ROWS = [
    BUNDLED[name] for name in ("only_gk", "only_accepted", "odd_widths_bf16", "padded_state_f32")
]
CASE = ROWS[3]
FOLDER = Path("data/padded_state_f32")
MANIFEST = Path("data/padded_state_f32@manifest.json")
REPLAY = ["--manual-data-dirs", "data"]


def prepare(rows, *flags, dump="in,golden", runner=ACLNN_RUNNER):
    result = run(runner, rows, "--no-prof", "--dump", dump, *REPLAY, *flags)
    assert result.status == 0
    assert {(row["precision"], row["precision_status"]) for row in result.rows} == {
        ("MANUAL_DATA_PREPARED", "PASS")
    }


def only(pattern, folder=FOLDER):
    [file] = folder.glob(pattern)
    return file


def refusal(rows=(CASE,)):
    result = run(ACLNN_RUNNER, list(rows), *REPLAY)
    assert (result.status, result.column("outcome")) == (1, ["invalid"])
    assert result.rows[0]["precision"].startswith("MANUAL_DATA_READ_FAILURE: cases.csv:2: ")
    return result.rows[0]["reason"]


def load(file):
    array = np.load(file)
    if array.dtype.kind != "V":
        return array
    return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


@pytest.mark.parametrize(
    ("form", "dump"),
    [("bin", "in,golden"), ("npy", "in,golden"), ("pt", "in,golden"), ("bin", "in")],
)
def test_moved_data_gives_the_verdicts_of_a_direct_run(form, dump):
    prepare(ROWS, "--seed=7", f"--dump-format={form}", dump=dump)
    shutil.move("data", "moved")
    for kernel, status in {"plain": 0, "K20_out_truncated": 1, "K09_accepted_ignored": 1}.items():
        direct = run(ACLNN_RUNNER, ROWS, zoo(), "--seed=7", ZOO_KERNEL=kernel)
        replayed = run(ACLNN_RUNNER, ROWS, zoo(), "--manual-data-dirs=moved", ZOO_KERNEL=kernel)
        assert (direct.status, replayed.status) == (status, status)
        for column in ("outcome", "precision", "seed"):
            assert replayed.column(column) == direct.column(column)
    assert set(replayed.column("golden_source")) == {"stored" if "golden" in dump else "builtin"}


@pytest.mark.parametrize("standard", ["isclose", "mixed", "binary"])
def test_other_standards_replay_to_the_same_pass_rates(standard):
    prepare(ROWS)
    direct = run(ACLNN_RUNNER, ROWS, f"--compare={standard}")
    replayed = run(ACLNN_RUNNER, ROWS, f"--compare={standard}", *REPLAY)
    assert replayed.column("precision") == direct.column("precision")


def test_the_files_are_named_and_filled_as_ttk_expects():
    prepare([BUNDLED["only_gk"] | {"testcase_name": "../a b"}, CASE], "--dump-format=npy")
    digest = hashlib.sha256(b"../a b").hexdigest()[:12]
    assert only("input_7_*", Path(f"data/a_b-{digest}")).name == "input_7_none.npy"
    assert only("input_7_*", Path(f"data/a_b-{digest}")).stat().st_size == 0

    state = np.load(only("input_4_float32.npy"))
    assert str(state.shape).replace(" ", "") in CASE["tensor_storage_shapes"].replace(" ", "")
    assert np.isfinite(state).all()
    assert not list(FOLDER.glob("input_10_*"))
    out = np.load(only("golden_0_float32.npy"))
    assert out.shape == np.load(only("input_2_bfloat16.npy")).shape

    prepare([CASE])
    raw = only(f"golden_0_float32__shape_{'x'.join(map(str, out.shape))}.bin")
    assert raw.read_bytes() == out.tobytes()
    assert {file.suffix for file in FOLDER.iterdir()} == {".bin"}
    listed = json.loads(MANIFEST.read_text())["files"][raw.name]
    assert listed["sha256"] == hashlib.sha256(raw.read_bytes()).hexdigest()


def test_data_of_the_first_format_still_replays():
    fixture = SOURCE / "tests/stored/replay_v1"
    result = run(ACLNN_RUNNER, fixture / "cases.csv", "--manual-data-dirs", fixture / "data")
    assert (result.status, result.column("seed"), result.column("golden_source")) == (
        0,
        ["5"],
        ["stored"],
    )


def test_a_changed_case_is_refused_and_a_respelt_one_is_not():
    prepare([CASE])
    assert "has changed since its data was prepared: attributes: scaleValue was" in refusal(
        [CASE | {"attributes": "{'scaleValue': 0.5}"}]
    )
    assert "input_data_ranges was" in refusal([CASE | {"input_data_ranges": "(-1, 0)"}])
    respelt = {
        "tensor_dtypes": CASE["tensor_dtypes"].replace("bfloat16", "bf16"),
        "remark": "new",
        "absolute_precision": "0.01",
    }
    assert run(ACLNN_RUNNER, [CASE | respelt], *REPLAY).status == 0


@pytest.mark.parametrize(
    ("pattern", "change", "reason"),
    [
        ("input_2_*", lambda data: data[:-2], "bytes, and had"),
        ("input_0_*", lambda data: bytes([data[0] ^ 1]) + data[1:], "it was altered"),
        ("golden_1_*", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "it was altered"),
        ("golden_0_*", None, "the file is missing"),
    ],
)
def test_a_damaged_file_is_refused_by_name(pattern, change, reason):
    prepare([CASE])
    file = only(pattern)
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    assert f"{file}: " in refusal()
    assert reason in refusal()
    assert run(ACLNN_RUNNER, [CASE], *REPLAY, "--validate").status == 1


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"version": 1', '"version": 2', "its version is 2"),
        ("{", "", "the manifest is damaged"),
        ("'ND'", "'NC'", "the manifest was altered"),
    ],
)
def test_a_bad_manifest_is_refused(old, new, reason):
    prepare([CASE])
    MANIFEST.write_text(MANIFEST.read_text().replace(old, new))
    assert reason in refusal()
    prepare([CASE])
    assert run(ACLNN_RUNNER, [CASE], *REPLAY).status == 0


@pytest.mark.parametrize("dialect", ["__shape_", "_shape_", None])
def test_data_without_a_manifest_is_read_in_each_dialect(dialect):
    prepare([CASE])
    MANIFEST.unlink()
    for file in list(FOLDER.glob("golden_*")):
        start, _, dims = file.name.partition("__shape_")
        file.rename(FOLDER / (start + dialect + dims if dialect else start + ".bin"))
    (FOLDER / "output_0_bfloat16.bin").write_bytes(b"a debug dump")
    result = run(ACLNN_RUNNER, [CASE], *REPLAY)
    assert (result.status, result.column("golden_source")) == (0, ["stored"])
    assert "of which a manifest vouches for 0" in result.stdout


def test_foreign_data_is_checked_against_the_case():
    prepare([CASE], "--dump-format=npy")
    MANIFEST.unlink()
    value, slots = only("input_2_*"), only("input_6_*")
    good = np.load(value)
    np.save(value, np.asfortranarray(good))
    assert run(ACLNN_RUNNER, [CASE], *REPLAY).status == 0
    np.save(value, good.transpose())
    assert f"{value}: it holds bfloat16" in refusal()
    np.save(value, good)
    value.write_bytes(value.read_bytes()[:-2])
    assert f"{value}: it is cut short" in refusal()
    value.unlink()
    assert "no input_2_bfloat16 file, for value" in refusal()
    np.save(value, good)

    np.save(slots, np.load(slots) + 1000)
    result = run(ACLNN_RUNNER, [CASE], *REPLAY)
    assert "it must be a block of stateRef" in result.rows[0]["reason"]


@pytest.mark.parametrize("standard", ["strict", "isclose"])
def test_a_stored_golden_is_really_used(standard):
    prepare([CASE], "--dump-format=npy")
    MANIFEST.unlink()
    np.save(only("golden_0_*"), np.load(only("golden_0_*")) * 1.05)
    result = run(ACLNN_RUNNER, [CASE], *REPLAY, f"--compare={standard}")
    assert result.status == 1
    assert "not close to the stored golden" in result.rows[0]["reason"]


def test_a_wrong_stored_golden_cannot_excuse_a_kernel_from_the_bound():
    truncating = {"ZOO_KERNEL": "K20_out_truncated"}
    run(
        ACLNN_RUNNER,
        [CASE],
        zoo(),
        "--dump=in,out",
        "--dump-format=npy",
        NPU_DUMP_PATH="data",
        **truncating,
    )
    only("output_0_*").rename(FOLDER / "golden_0_bfloat16.npy")
    (FOLDER / "golden_1_none.npy").touch()
    assert (
        run(ACLNN_RUNNER, [CASE], zoo(), *REPLAY, "--compare=binary", **truncating)
        .rows[0]["precision"]
        .startswith("100%,")
    )
    assert (
        "outside the strict bound"
        in run(ACLNN_RUNNER, [CASE], zoo(), *REPLAY, **truncating).rows[0]["reason"]
    )
    # The state has no stored golden, and is judged all the same.
    assert (
        "stateRef: "
        in run(ACLNN_RUNNER, [CASE], zoo(), *REPLAY, ZOO_KERNEL="K06_update_lands_in_copy").rows[0][
            "reason"
        ]
    )


def test_the_first_root_with_the_case_decides():
    prepare([CASE])
    shutil.copytree("data", "sound")
    only("input_0_*").write_bytes(b"")
    Path("empty").mkdir()
    assert run(ACLNN_RUNNER, [CASE], "--manual-data-dirs", "empty", "sound", "data").status == 0
    assert run(ACLNN_RUNNER, [CASE], "--manual-data-dirs", "data", "sound").status == 1
    assert "no folder of --manual-data-dirs holds only_gk" in refusal(ROWS[:1])
    assert run(ACLNN_RUNNER, [CASE], "--manual-data-dirs", "typo").status == 2


def test_empty_roots_generate_and_may_store():
    Path("data").mkdir()
    assert "so the data is generated" in run(ACLNN_RUNNER, [CASE], *REPLAY).stderr
    assert run(ACLNN_RUNNER, [CASE], *REPLAY, "--dump=in,golden").column("golden_source") == [
        "builtin"
    ]
    assert run(ACLNN_RUNNER, [CASE], *REPLAY).column("golden_source") == ["stored"]


def test_probes_and_negative_cases_go_with_replay():
    rows = [BUNDLED["width_1"], CASE | {"tensor_dtypes": "'float64'", "expected_status": "error"}]
    prepare(rows)
    result = run(ACLNN_RUNNER, rows, *REPLAY, "--probe=invalid")
    assert result.status == 0
    assert len(result.rows) > 10


def test_scalars_and_tensor_lists_replay():
    row = {
        "testcase_name": "list",
        "api_name": "aclnnForeachScale",
        "tensor_view_shapes": "(((2, 3), (), (0,)),) * 2",
        "tensor_dtypes": "'float32'",
        "scalar_dtypes": "'float32'",
    }
    prepare([row], "--seed=3", runner=FOREACH_ACLNN_RUNNER)
    assert len(list(Path("data/list").glob("input_*"))) == 3
    assert Path("data/list/scalar_0_float32.bin").stat().st_size == 4
    assert Path("data/list/golden_1_float64__shape_scalar.bin").exists()
    assert run(FOREACH_ACLNN_RUNNER, [row], *REPLAY).status == 0


def test_other_files_are_never_replaced():
    FOLDER.mkdir(parents=True)
    (FOLDER / "notes.txt").write_text("mine")
    result = run(ACLNN_RUNNER, [CASE], "--no-prof", "--dump=in", *REPLAY)
    assert (result.status, (FOLDER / "notes.txt").read_text()) == (1, "mine")
    assert "it holds notes.txt" in result.rows[0]["reason"]


def tree(folder):
    return {file: file.is_file() and file.read_bytes() for file in Path(folder).rglob("*")}


@pytest.mark.parametrize("form", ["bin", "pt"])
def test_a_failed_write_leaves_the_earlier_data(form):
    prepare([CASE])
    before = tree("data")
    limit = only("golden_1_*").stat().st_size - (form == "bin")
    command = [
        ACLNN_RUNNER,
        "-i",
        "cases.csv",
        "--no-prof",
        "--dump=in,golden",
        *REPLAY,
        "--seed=1",
        f"--dump-format={form}",
    ]
    done = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        check=False,
    )
    assert done.returncode == 1
    [row] = read_rows("cases_result.csv")
    assert row["precision"].startswith("MANUAL_DATA_PREPARE_FAILURE: ")
    assert "File too large" in row["reason"]
    assert tree("data") == before


def test_a_full_disk_leaves_no_half_case():
    write_rows([BUNDLED["widest"], BUNDLED["width_1"]])
    Path("data").mkdir()
    mount = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        'mount -t tmpfs -o size=256k none data && "$@"; ls -A data',
        "sh",
    ]
    if (
        shutil.which("unshare") is None
        or subprocess.run([*mount, "echo", "ok"], capture_output=True, check=False).stdout
        != b"ok\n"
    ):
        pytest.skip("no small file system can be mounted here")
    text = subprocess.check_output(
        [*mount, ACLNN_RUNNER, "-i", "cases.csv", "--no-prof", "--dump=in", *REPLAY], text=True
    )
    assert "No space left on device" in text
    assert text.split("cases_result.csv\n")[-1].split() == ["width_1", "width_1@manifest.json"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-prof"], "needs --dump in"),
        (["--no-prof", "--dump=in", "--dump-format=print"], "must be bin, npy or pt"),
        (["--no-prof", "--dump=in", "--junit=a.xml"], "do not go together"),
        (["--dump=all"], "must be in, out, golden or full"),
    ],
)
def test_bad_usage_is_named(flags, message):
    result = run(ACLNN_RUNNER, [CASE], *flags)
    assert result.status == 2
    assert message in result.stderr


def test_only_a_failing_case_is_dumped_and_its_dump_replays():
    fault = {"ZOO_KERNEL": "K09_accepted_ignored"}
    rows = [ROWS[0], ROWS[1] | {"dump_file_prefix": "mine"}]
    result = run(
        ACLNN_RUNNER, rows, zoo(), "--dump-on-fail", "--dump-format=npy", "--seed=4", **fault
    )
    assert result.column("outcome") == ["pass", "fail"]
    folder = only("*", Path("dump"))
    assert folder.name == "mine"
    wrong = ~np.isclose(
        load(only("output_0_*", folder)), load(only("golden_0_*", folder)), rtol=0.01, atol=1e-3
    )
    assert 0 < wrong.sum() < wrong.size

    folder.rename("dump/only_accepted")
    again = run(ACLNN_RUNNER, rows[1:], zoo(), "--manual-data-dirs=dump", **fault)
    assert again.column("precision") == result.column("precision")[1:]


def test_a_crash_has_its_inputs_dumped():
    row = {
        "api_name": "aclnnForeachScale",
        "tensor_view_shapes": "(((2,),),) * 2",
        "tensor_dtypes": "'float32'",
        "scalar_dtypes": "'float32'",
        "attributes": "{'factor': 102}",
    }
    assert run(FOREACH_ACLNN_RUNNER, [row], "--dump-on-fail").column("outcome") == ["crash"]
    assert sorted(file.name for file in Path("dump").glob("*/*")) == [
        "golden_0_float64.bin",
        "input_0_float32.bin",
        "scalar_0_float32.bin",
    ]


def test_a_dump_can_be_printed_and_must_be_written():
    printed = run(ACLNN_RUNNER, [BUNDLED["width_1"]], "--dump=out", "--dump-format=print")
    assert "width_1/output_0_bfloat16 (" in printed.stderr
    Path("dump").write_text("in the way")
    result = run(ACLNN_RUNNER, [CASE], "--dump")
    assert (result.status, result.column("outcome")) == (1, ["error"])
    assert "the dump failed" in result.rows[0]["reason"]


def test_normal_inputs_crowd_the_middle():
    def spread(distribution):
        prepare([CASE], "--dump-format=npy", f"--input-dist={distribution}", dump="in")
        return load(only("input_0_*")).std()

    assert spread("normal") < 0.9 * spread("uniform")


def test_columns_may_name_the_files():
    prepare([CASE], "--seed=9", "--dump-format=npy")
    inputs = [only(f"input_{index}_*") for index in range(10)]
    names = tuple(None if "none" in file.name else str(file) for file in inputs)
    row = CASE | {
        "manual_tensor_binaries": (*names, None),
        "manual_golden_binaries": (str(only("golden_0_*")), None),
    }
    assert run(ACLNN_RUNNER, [row]).column("golden_source") == ["stored"]
    assert run(ACLNN_RUNNER, [row | {"manual_tensor_binaries": names}]).status == 0
    # The golden is of other data than the generator's.
    assert run(ACLNN_RUNNER, [row | {"manual_tensor_binaries": ""}]).column("outcome") == ["fail"]
    result = run(ACLNN_RUNNER, [row | {"manual_tensor_binaries": (None, *names[1:])}])
    assert "has None for query" in result.rows[0]["reason"]
