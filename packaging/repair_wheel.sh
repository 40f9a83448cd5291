#!/usr/bin/env bash
# repair_wheel.sh WHEEL TOOLCHAIN FOLDER: writes the wheel with the libraries that a system may lack.
set -euo pipefail
wheel=$1 toolchain=$2 folder=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

wheel unpack --dest "$scratch" "$wheel"
native=$(echo "$scratch"/opgate-*/opgate/_native)

# The programs and Boost need a newer C++ runtime than old systems have, and auditwheel takes that
# one for granted. So they get a copy under a name of its own. The modules, which are loaded into a
# user's Python, have theirs linked in.
runtime=libstdc++-opgate.so.6
boost=$(patchelf --print-needed "$native/bin/aclnn_runner" | grep boost)
"$toolchain"/bin/*-gnu-strip --strip-unneeded -o "$native/lib/$runtime" "$toolchain/lib/libstdc++.so.6"
cp "$toolchain/lib/$boost" "$native/lib/$boost"
patchelf --set-soname "$runtime" "$native/lib/$runtime"
for file in "$native"/bin/* "$native/lib/$boost"; do
  patchelf --replace-needed libstdc++.so.6 "$runtime" "$file"
done

wheel pack --dest-dir "$scratch" "$scratch"/opgate-*/
auditwheel repair --wheel-dir "$folder" "$scratch"/*.whl
