#!/usr/bin/env bash
# The system's own compilers, however old, take each header alone and link the C example.
# usage: system_compiler.sh SOURCE_DIR LIBRARY_DIR
set -euo pipefail

PATH=/usr/bin:/bin
if ! command -v cc >/dev/null || ! command -v c++ >/dev/null; then
  echo "skipped: $PATH has no cc or c++"
  exit 77
fi

include=$1/aclnn_api/include
flags=(-Wall -Wextra -Werror -pedantic-errors -I "$include")
for header in "$include"/*.h "$include"/*/*.h; do
  program=$(printf '#include "%s"\nint main(void) { return 0; }' "$header")
  cc -std=c99 "${flags[@]}" -fsyntax-only -x c - <<<"$program"
  c++ -std=c++11 "${flags[@]}" -fsyntax-only -x c++ - <<<"$program"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -std=c99 "${flags[@]}" "$1/examples/c_api.c" -o "$scratch/example" \
  -L "$2" -Wl,-rpath,"$2" -lopgate_aclnn
"$scratch/example"
