#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, under ASan and UBSan. What it finds lands in build/fuzz/; once
# that is fixed, it belongs in tests/fuzz/inputs/.
# usage: run.sh [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
readonly seconds=${1:-600} tools=$PWD/.toolchain work=$PWD/build/fuzz

if [[ ! -x $work/clang/bin/clang-22 ]]; then
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "skipped: installing libFuzzer needs micromamba, mamba or conda"
    exit 77
  fi
  "$conda" create --yes --quiet --prefix "$work/clang" --override-channels --channel conda-forge \
    clang-22=22.1.0 compiler-rt22_linux-64=22.1.0
fi
mkdir -p "$work/corpus"
compiler=("$work/clang/bin/clang-22" --driver-mode=g++ -std=c++20 -O1 -gline-tables-only -w
  "--gcc-toolchain=$tools" "--sysroot=$tools/x86_64-conda-linux-gnu/sysroot"
  "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)

# compile NAME SOURCE...
compile() {
  printf '#include "%s"\n' "${@:2}" >"$work/$1.cpp"
  "$tools/bin/ccache" "${compiler[@]}" -D_GLIBCXX_ASSERTIONS -DHWY_COMPILE_ONLY_STATIC -I. \
    -Iaclnn_api/include -isystem "$tools/include" -c "$work/$1.cpp" -o "$work/$1.o"
  objects+=("$work/$1.o")
}

objects=()
compile core core/*.cpp golden/loader.cpp
compile comparator golden/comparator/*.cpp
compile engine engine/cases/*.cpp
compile cases formats/cases/*.cpp
compile files formats/files/*.cpp
compile tensors formats/tensors/*.cpp
for spec in assets/*/spec.cpp; do compile "$(basename "${spec%/*}")" "${spec%/*}"/*.cpp; done
compile graph graph/{builder,calls,file,graph,memory_rules,plan,views}.cpp
compile entry apps/builtin_operators.cpp tests/fuzz/parsers.cpp
"${compiler[@]}" "${objects[@]}" -o "$work/fuzzer" "--ld-path=$tools/bin/x86_64-conda-linux-gnu-ld" \
  "-L$tools/lib" "-Wl,-rpath,$tools/lib" -lfmt -lhwy -liconv -lzip -lcrypto -lpugixml -ldl

"$work/fuzzer" "-max_total_time=$seconds" -timeout=10 -max_len=2048 -dict=tests/fuzz/words.dict \
  "-artifact_prefix=$work/" -print_final_stats=1 -verbosity=0 "$work/corpus" tests/fuzz/inputs
