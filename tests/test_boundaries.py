"""What the library exports, and what each layer may know."""

import re
import subprocess

import pytest
from support import ACLNN_RUNNER, LIB, OPERATORS, SOURCE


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
    ["core", "harness", "converters", "graph", "golden/comparator", "golden/ensemble", "python"],
)
def test_a_shared_layer_names_no_operator(layer):
    # "add" is a word of its own, too.
    operators = [name for name in OPERATORS if name != "add"]
    names = [name.replace("_", ".?") for name in [*operators, "foreach_scale", "delta_rule"]]
    pattern = re.compile(
        "|".join([*names, "rgdr", "ssm.?state", "aclnnAdd", "opgate(::|\\.)add"]), re.I
    )
    files = [file for file in (SOURCE / layer).rglob("*") if file.suffix in {".cpp", ".h", ".py"}]
    assert files
    # This is an operator of PyTorch's, which a user's reference may call.
    texts = {file: file.read_text().replace("_fused_rms_norm", "") for file in files}
    assert not [file for file, text in texts.items() if pattern.search(text)]
