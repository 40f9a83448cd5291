"""What the library exports, and what each layer may know."""

import graphlib
import re
import subprocess

import pytest
from support import ACLNN_RUNNER, LIB, OPERATORS, SOURCE

SHARED_LAYERS = [
    *("core", "golden/comparator", "golden/ensemble", "engine", "paths", "formats", "replay"),
    *("reports", "graph", "runner", "converters", "python"),
]


def binutil(*command):
    return subprocess.check_output(command, text=True)


def test_the_library_exports_what_its_headers_declare_and_nothing_else():
    headers = "".join(file.read_text() for file in (SOURCE / "aclnn_api/include").rglob("*.h"))
    declared = re.findall(r"^(?:ACL_FUNC_VISIBILITY|ACLNN_API)[^(;]*?(\w+)\(", headers, re.M)
    symbols = binutil("nm", "--dynamic", "--defined-only", LIB / "libopgate_aclnn.so")
    assert "aclInit" in declared
    assert {line.split()[-1] for line in symbols.splitlines()} == set(declared)


def test_a_runner_links_nothing_under_test():
    needed = re.findall(r"NEEDED.*\[(.*)\]", binutil("readelf", "--dynamic", ACLNN_RUNNER))
    assert "libc.so.6" in needed
    assert not [name for name in needed if re.search("opgate|torch", name)]


@pytest.mark.parametrize(
    "layer",
    SHARED_LAYERS,
)
def test_a_shared_layer_names_no_operator(layer):
    # "add" is a word of its own, too.
    operators = [name for name in OPERATORS if name != "add"]
    names = [name.replace("_", ".?") for name in [*operators, "foreach_scale", "delta_rule"]]
    pattern = re.compile(
        "|".join([*names, "rgdr", "ssm.?state", "aclnnAdd", "opgate(::|\\.)add"]), re.I
    )
    files = [file for file in (SOURCE / layer).rglob("*") if file.suffix in {".cpp", ".h", ".py"}]
    files = [file for file in files if file.parent.name != "contracts"]
    assert files
    # This is an operator of PyTorch's, which a user's reference may call.
    texts = {file: file.read_text().replace("_fused_rms_norm", "") for file in files}
    assert not [file for file, text in texts.items() if pattern.search(text)]


@pytest.mark.parametrize("layer", sorted({*SHARED_LAYERS} - {"formats", "runner", "converters"}))
def test_only_formats_and_the_programs_know_of_a_cell(layer):
    files = [file for file in (SOURCE / layer).rglob("*") if file.suffix in {".cpp", ".h", ".py"}]
    knows = re.compile(r"\b(CaseRow|Cells|CsvReader|csv_line|import csv)\b")
    assert files
    assert not [file for file in files if knows.search(file.read_text())]


def test_no_folder_includes_one_that_includes_it():
    uses = {}
    for layer in SHARED_LAYERS:
        for file in (SOURCE / layer).rglob("*.[ch]*"):
            if file.suffix in {".cpp", ".h"}:
                folder = str(file.parent.relative_to(SOURCE))
                included = re.findall(r'^#include "(.*)/[^/]*"', file.read_text(), re.M)
                uses.setdefault(folder, set()).update({*included} - {folder})
    assert "core" in uses["engine/run"]
    graphlib.TopologicalSorter(uses).prepare()
