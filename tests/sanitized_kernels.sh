#!/usr/bin/env bash
# The bundled cases on sanitized kernels. The plain runner drives them, since a sanitized one takes
# minutes to build.
# usage: sanitized_kernels.sh PLAIN_BUILD ASAN_BUILD
set -euo pipefail

readonly plain=$1 asan=$2 mixed=$2/mixed

# A runner finds its libraries in ../lib.
rm -rf "$mixed"
mkdir -p "$mixed/bin" "$mixed/lib"
cp "$plain/bin/aclnn_runner" "$mixed/bin"
cp "$plain"/lib/libopgate_golden_*.so "$asan"/lib/libopgate_{aclnn,cuda_sim}.so "$mixed/lib"
runtime=$(ldd "$mixed/lib/libopgate_aclnn.so" | awk '/libasan/ { print $3 }')
readonly runtime=${runtime:?the library is not sanitized}

# gate FILE FLAG...
gate() {
  echo "$*"
  LD_PRELOAD=$runtime "$mixed/bin/aclnn_runner" -o "$mixed/result.csv" --require-targets \
    --run 1 --warmup false --print false -i "$@" | grep -v 'results: '
}

for cases in assets/*/smoke_aclnn.csv; do
  gate "$cases" --targets cpu,cuda-sim
  gate "$cases" --targets cpu --ti 0-2 --probe standard,invalid
done
