#!/usr/bin/env bash
# repair_wheel.sh WHEEL TOOLCHAIN FOLDER: writes the wheel with the libraries that a system may lack.
set -euo pipefail
wheel=$1 toolchain=$2 folder=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

auditwheel repair --wheel-dir "$scratch" "$wheel"
wheel unpack --dest "$scratch" "$scratch"/*.whl
root=$(echo "$scratch"/opgate-*/)
rm "$scratch"/*.whl

# The programs need a newer C++ runtime than many systems have, and auditwheel takes that one for
# granted. So they get a copy under a name of its own. A user's Python must never load that copy, so
# the modules have theirs linked in.
runtime=libstdc++-opgate.so.6
"$toolchain/bin/$(uname -m)-conda-linux-gnu-strip" --strip-unneeded \
  -o "$root/opgate.libs/$runtime" "$toolchain/lib/libstdc++.so.6"
patchelf --set-soname "$runtime" --remove-rpath "$root/opgate.libs/$runtime"
for file in "$root"/opgate/_native/bin/*; do
  patchelf --replace-needed libstdc++.so.6 "$runtime" "$file"
done

# What is left to the system is GCC 12's libgcc_s, for Highway's float16.
wheel pack --dest-dir "$scratch" "$root"
wheel tags --remove --platform-tag "manylinux_2_35_$(uname -m)" "$scratch"/*.whl
mkdir -p "$folder"
mv "$scratch"/*.whl "$folder"
