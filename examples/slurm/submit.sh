#!/usr/bin/env bash
# Spreads one run over a Slurm job array, and merges the shards in a job that follows it.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: submit.sh [OPTION...] -- RUNNER -i CASES [FLAG...]

  --shards N           tasks in the array (default 4)
  --output-dir FOLDER  for results, reports and logs; new or empty (default ./opgate-run-XXXXXX)
  --sbatch FLAG        one word for sbatch, for both jobs; repeats
  --shard-sbatch FLAG  one word for sbatch, for the array alone; repeats
  --wait               wait for the merge, show its log, and exit with its status

Example:
  submit.sh --shards 16 --sbatch --partition=ci --shard-sbatch --mem=16G --wait -- \
    aclnn_runner -i cases.csv --lib libmy_ops.so --probe
TEXT
}

fail() {
  printf 'submit.sh: %s\n' "$1" >&2
  exit 2
}

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
shards=4
folder=
wait=false
merge_flags=()
shard_flags=()
while [[ $# -gt 0 && $1 != -- ]]; do
  case $1 in
    -h | --help) usage && exit 0 ;;
    --wait) wait=true && shift && continue ;;
    --shards | --output-dir | --sbatch | --shard-sbatch) [[ -n ${2:-} ]] || fail "$1 needs a value" ;;
    *) fail "'$1' is not an option; the runner's command follows --" ;;
  esac
  case $1 in
    --shards) shards=$2 ;;
    --output-dir) folder=$2 ;;
    --sbatch) merge_flags+=("$2") && shard_flags+=("$2") ;;
    --shard-sbatch) shard_flags+=("$2") ;;
  esac
  shift 2
done
[[ $# -gt 1 ]] || fail "the runner's command must follow --; see --help"
[[ $shards =~ ^[1-9][0-9]{0,3}$ ]] || fail "--shards is '$shards'; it must be from 1 to 9999"
runner=$(type -P -- "$2") || fail "the runner is '$2'; it must be a program"
[[ $runner == /* ]] || runner=$PWD/$runner
shift 2
for word in "$@"; do
  case ${word%%=*} in
    -o | --output | --shard | --junit | --json | --html)
      fail "leave out ${word%%=*}; the jobs set it, and write into --output-dir"
      ;;
  esac
done
type -P sbatch >/dev/null || fail "sbatch is not on the PATH"

[[ -n $folder ]] || folder=$(mktemp -d "$PWD/opgate-run-XXXXXX")
[[ $folder == /* ]] || folder=$PWD/$folder
# In the name of a log, Slurm drops a backslash and then expands no pattern.
[[ $folder != *\\* ]] || fail "the output folder is '$folder'; it must not hold a backslash"
mkdir -p "$folder" || fail "cannot make $folder"
# A shard of an earlier run would hide a lost task.
[[ -z $(ls -A "$folder") ]] || fail "$folder is not empty; choose a new folder"
logs=${folder//%/%%}

array=$(sbatch --parsable --job-name=opgate-shard "${shard_flags[@]}" --array="1-$shards" \
  --output="$logs/shard-%a.log" "$here/shard.sh" "$folder" "$shards" "$runner" "$@") ||
  fail "sbatch refused the array"
array=${array%%;*}
printf 'array %s: %s shards, in %s\n' "$array" "$shards" "$folder"

# afterany, since a shard with a failing case exits with 1, and a lost one must fail the merge.
merge=(sbatch --job-name=opgate-merge "${merge_flags[@]}" --dependency="afterany:$array"
  --output="$logs/merge.log")
if $wait; then merge+=(--wait); fi
status=0
"${merge[@]}" "$here/merge.sh" "$folder" "$shards" "$runner" || status=$?
if $wait && [[ -e $folder/merge.log ]]; then
  cat "$folder/merge.log"
  # For a job that a signal ended, sbatch may give 0 or 1.
  [[ -e $folder/result.csv ]] || exit 2
  exit "$status"
fi
if $wait || [[ $status -ne 0 ]]; then
  scancel "$array" || true
  fail "the merge job was refused or cancelled, so array $array is cancelled too"
fi
