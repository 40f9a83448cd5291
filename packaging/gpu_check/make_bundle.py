"""Packs the libraries that ./dev gpu-check needs, from a conda prefix.

usage: make_bundle.py PREFIX ARCHIVE
"""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
MOST_BYTES = 50 << 20
# Their headers and CMake files are taken whole.
PACKAGES = [
    "eigen",
    "fmt",
    "gtest",
    "libffi",
    "libhwy",
    "libiconv",
    "libzip",
    "nlohmann_json",
    "openssl",
    "pugixml",
]
LIBRARIES = [
    "boost_context",
    "boost_program_options",
    "crypto",
    "ffi",
    "fmt",
    "gmock",
    "gmock_main",
    "gtest",
    "gtest_main",
    "hwy",
    "hwy_contrib",
    "hwy_test",
    "iconv",
    "pugixml",
    "ssl",
    "stdc++",
    "zip",
]


def package_files(prefix: Path) -> set[Path]:
    records = [json.loads(file.read_text()) for file in (prefix / "conda-meta").glob("*.json")]
    return {
        prefix / name
        for record in records
        if record["name"] in PACKAGES
        for name in record["files"]
        if name.startswith("include/") or name.endswith(".cmake")
    }


def boost_files(prefix: Path) -> set[Path]:
    """Each part of Boost that we reach, whole, since another compiler may read more of it."""
    found = subprocess.check_output(
        ["git", "grep", "-h", "--untracked", "^#include <boost/", "--", "*.cpp", "*.h"],
        cwd=SOURCE,
        text=True,
    )
    compiler = next((prefix / "bin").glob("*-conda-linux-gnu-g++"))
    rule = subprocess.check_output(
        [compiler, "-std=c++20", "-M", f"-I{prefix}/include", "-xc++", "-"], input=found, text=True
    )
    parts = set(re.findall(r"/include/boost/([^/\s]+)", rule))
    roots = [
        *(prefix / "include/boost" / part for part in parts),
        *prefix.glob("lib/cmake/[Bb]oost*"),
    ]
    return {file for root in roots for file in (root, *root.rglob("*")) if file.is_file()} | set(
        prefix.glob("include/boost/*.hpp")
    )


def library_files(prefix: Path) -> set[Path]:
    """With all that they need from the prefix, under each of their names."""
    named = [prefix / f"lib/lib{name}.so" for name in LIBRARIES]
    needs = subprocess.check_output(["ldd", *named], text=True)
    real = {each.resolve() for each in [*named, *map(Path, re.findall(r"=> (\S+)", needs))]}
    return {file for file in prefix.glob("lib/*.so*") if file.resolve() in real}


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(prefix: Path, archive: Path) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    partial = archive.with_suffix(".partial")
    with tarfile.open(partial, "w:xz", preset=1) as bundle:
        for file in sorted(package_files(prefix) | boost_files(prefix) | library_files(prefix)):
            bundle.add(file, file.relative_to(prefix), filter=anonymous)
        nanobind = next(prefix.glob("lib/python3*/site-packages/nanobind"))
        bundle.add(nanobind, "nanobind", filter=anonymous)
    size = partial.stat().st_size
    if size >= MOST_BYTES:
        sys.exit(f"the bundle has {size >> 20} MiB; it must stay under {MOST_BYTES >> 20}")
    partial.replace(archive)
    print(f"{archive}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
