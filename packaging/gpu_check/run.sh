#!/usr/bin/env bash
# ./dev gpu-check. It needs nvcc with its g++, CMake and Ninja, and neither a network nor .toolchain/.
# usage: run.sh BUNDLE JOBS
set -euo pipefail

readonly bundle=$1 jobs=$2
readonly here=$PWD/packaging/gpu_check
readonly work=$PWD/build/gpu-check
readonly prefix=$work/libraries build=$work/build logs=$work/logs report=$work/report.md
readonly python=${OPGATE_PYTHON:-python3}
readonly on_gpu=(--targets cuda --require-targets)
export OPGATE_REQUIRE_TARGETS=1
unset OPGATE_TEST_TARGETS OPGATE_TARGET OPGATE_LIBRARY_PATH TTK_OP_API_SO_PATH

rm -rf "$logs" "$report"
for tool in nvcc cmake ninja; do
  command -v "$tool" >/dev/null || { echo "gpu-check: $tool is not on the PATH" >&2 && exit 2; }
done
[[ -f $bundle ]] || { echo "gpu-check: there is no $bundle; ./dev gpu-bundle makes it on a connected machine" >&2 && exit 2; }
mkdir -p "$logs"
steps=()

# note NAME VERDICT SECONDS DETAIL
note() {
  printf '| %s | %s | %s | %s |\n' "$1" "$2" "$3" "${4//|/\\|}" >"$logs/$1.row"
  printf '%-8s %s (%s s): %s\n' "$2" "$1" "$3" "$4" >&2
}

# attempt NAME COMMAND...
attempt() {
  local name=$1 start=$SECONDS verdict=pass summary
  shift
  "$@" >"$logs/$name.log" 2>&1 || verdict=FAIL
  summary=$(grep -E '^[0-9]+ (passed|failed)|PASSED|SKIPPED.* tests?|SUMMARY|^cuda ' "$logs/$name.log" | tr -s ' \n' ' ') || true
  note "$name" "$verdict" $((SECONDS - start)) "$summary"
  [[ $verdict == pass ]]
}

step() { steps+=("$1") && attempt "$@"; }
# A step that runs beside the others. One that leaves no row has failed.
start() {
  steps+=("$1")
  attempt "$1" timeout --verbose "${OPGATE_STEP_SECONDS:-300}" "${@:2}" &
}
skip() { steps+=("$1") && note "$1" skip 0 "$2"; }

finish() {
  local name status=0
  {
    echo "# opgate's GPU check"
    echo
    echo "- $(date -u '+%F %T UTC'), commit $(git describe --always --dirty 2>/dev/null || echo unknown), $SECONDS s on $jobs cores"
    echo "- GPU: $(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null | head -1 | grep . || echo none found)"
    echo "- nvcc $(nvcc --version | sed -n 's/.*release //p'), PyTorch ${torch:-absent}"
    printf '\n| Step | Verdict | Seconds | Summary |\n|---|---|---|---|\n'
    for name in "${steps[@]}"; do
      [[ -s $logs/$name.row ]] || note "$name" FAIL 0 "it was killed"
      cat "$logs/$name.row"
    done
    if grep -qs '| pass |' "$logs/bandwidth.row"; then printf '\n## Bandwidth\n\n' && cat "$logs/bandwidth.log"; fi
    if grep -qs '| pass |' "$logs/timings.row"; then printf '\n## Timings\n\n' && sed 's/^/    /' "$logs/timings.log"; fi
    for name in "${steps[@]}"; do
      grep -q '| FAIL |' "$logs/$name.row" || continue
      status=1
      printf '\n## The end of %s.log\n\n' "$name"
      tail -40 "$logs/$name.log" | cut -c1-400 | sed 's/^/    /'
    done
  } >"$report"
  echo "report: $report" >&2
  exit "$status"
}

# shellcheck disable=SC2329 # step calls it
build_all() {
  local targets=(aclnn_runner aclnn_api_test operator_test cuda_graph_test graph_test example_c_api gpu_bench)
  local flags=(-DOPGATE_TORCH=OFF)
  if [[ $has_torch == yes ]]; then
    targets+=(e2e_runner)
    flags=(-DOPGATE_TORCH=ON "-DTorch_DIR=$here" "-DPython3_EXECUTABLE=$(command -v "$python")"
      "-DOPGATE_NANOBIND=$prefix/nanobind")
  fi
  rm -rf "$prefix" && mkdir -p "$prefix" && cmake -E chdir "$prefix" cmake -E tar xf "$(realpath "$bundle")" || return
  # The bundle's libraries need its libstdc++, which may be newer than the compiler's.
  LDFLAGS="-L'$prefix/lib' -Wl,-rpath,'$prefix/lib'" \
    cmake -S . -B "$build" -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" -DOPGATE_CUDA=ON \
    -DCMAKE_CXX_FLAGS_RELEASE=-O2 "${flags[@]}" || return
  cmake --build "$build" --parallel "$jobs" --target "${targets[@]}"
}

# gate NAME RUNNER FILE FLAG...
gate() { start "$1" "$build/bin/$2" -i "$3" -o "$logs/$1.csv" --print false "${on_gpu[@]}" "${@:4}"; }

# Before 2.11, PyTorch has no way to ask for a stream's handle without its CUDA headers.
torch=$("$python" -c 'import torch; print(torch.__version__)' 2>/dev/null) || torch=
has_torch=no
if [[ -n $torch ]] && "$python" -c 'import torch; assert torch.cuda.is_available() and torch.__version__ >= (2, 11)' 2>/dev/null; then
  has_torch=yes
fi

step build build_all || finish
step device "$build/bin/aclnn_runner" --list-targets "${on_gpu[@]}" || finish

export OPGATE_NUM_THREADS=$(((jobs + 3) / 4))
start c-api "$build/tests/aclnn_api_test" '--gtest_filter=*/cuda'
start kernels "$build/tests/operator_test" '--gtest_filter=*/cuda'
start graph-capture "$build/tests/cuda_graph_test"
start graphs "$build/tests/graph_test" '--gtest_filter=*/cuda'
start example env OPGATE_TARGET=cuda "$build/examples/example_c_api"
# A runner takes an archive of case files as one, if their names differ.
join_cases() {
  local file
  mkdir -p "$logs/$1" || return
  for file in assets/*/"$1.csv"; do
    sed "1!s/^/$(basename "${file%/*}")./" "$file" >"$logs/$1/$(basename "${file%/*}").csv"
  done
  (cd "$logs/$1" && cmake -E tar cf "../$1.zip" --format=zip -- *.csv)
}
for cases in smoke_aclnn smoke_e2e models_aclnn; do join_cases $cases; done
for share in 1 2 3; do
  gate "probes-$share" aclnn_runner "$logs/smoke_aclnn.zip" --probe all --run 1 --shard $share/3
  if [[ $has_torch == yes ]]; then
    gate "compiled-$share" e2e_runner "$logs/smoke_e2e.zip" --eager false -c -d --run 1 --shard $share/3
  fi
done
for sweep in assets/*/*_rdv_aclnn.csv; do
  gate "$(basename "$sweep" .csv)" aclnn_runner "$sweep" --run 1 --warmup false
done
mixer=(--graph assets/qwen3_next_mixer/graph.json --steps 64 --max-drift 0.02 "${on_gpu[@]}")
start mixer "$build/bin/aclnn_runner" "${mixer[@]}" -o "$logs/mixer.csv"
if [[ $has_torch == yes ]]; then
  gate eager e2e_runner "$logs/smoke_e2e.zip" --probe --run 1
  start mixer-torch "$build/bin/e2e_runner" "${mixer[@]}" -c -o "$logs/mixer-torch.csv"
fi
if [[ $has_torch == no ]]; then
  skip torch "$python has no PyTorch from 2.11 on that sees the GPU"
elif "$python" -c 'import pytest' 2>/dev/null; then
  start torch env "OPGATE_BUILD_DIR=$build" "$python" -m pytest -q -p no:cacheprovider tests/cuda/test_torch_on_gpu.py
  start verify env "OPGATE_BUILD_DIR=$build" "$python" -m pytest -q -p no:cacheprovider tests/cuda/test_real_kernels.py
else
  skip torch "$python has no pytest"
fi
for tool in memcheck racecheck synccheck initcheck; do
  if command -v compute-sanitizer >/dev/null; then
    start "$tool" compute-sanitizer --tool "$tool" --error-exitcode 1 "$build/tests/operator_test" '--gtest_filter=*/cuda'
  else
    skip "$tool" "compute-sanitizer is not on the PATH"
  fi
done
wait

export OPGATE_NUM_THREADS=$jobs
step bandwidth timeout 120 "$build/bin/gpu_bench" || true
step timings timeout 120 "$build/bin/aclnn_runner" -i "$logs/models_aclnn.zip" -o "$logs/timings.csv" "${on_gpu[@]}" \
  --print false --run 1 --warmup false --bench --bench-mode replay --bench-time 0.2 || true
finish
