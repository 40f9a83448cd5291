"""Rows and flags for the library of unruly.cpp."""

import struct
from pathlib import Path

from support import BUILD

LIBRARY = BUILD / "tests/libunruly.so"
HEADERS = f"--headers={Path(__file__).parent}/unruly.h"
UNRULY = [f"--lib={LIBRARY}", HEADERS]
UNRULY_SIZE = 4096


def negate(name, size=UNRULY_SIZE, **cells):
    return {
        "testcase_name": name,
        "api_name": "aclnnNegate",
        "tensor_view_shapes": f"(({size},), ({size},))",
        "tensor_dtypes": "'float32'",
    } | cells


def with_files(name, size=UNRULY_SIZE, **cells):
    """A row that brings its own input and golden, and so needs no Python."""
    values = [1 + index % 7 / 8 for index in range(size)]
    Path(f"{name}_x.bin").write_bytes(struct.pack(f"{size}f", *values))
    Path(f"{name}_out.bin").write_bytes(struct.pack(f"{size}f", *(-each for each in values)))
    files = {"manual_tensor_binaries": f"{name}_x.bin", "manual_golden_binaries": f"{name}_out.bin"}
    return negate(name, size, **files, **cells)
