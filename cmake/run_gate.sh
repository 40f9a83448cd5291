#!/usr/bin/env bash
# One test of opgate_add_gate. It passes only if the user's library passed a case.
# usage: run_gate.sh RESULT_STEM RUNNER FLAG...
set -euo pipefail

refuse() {
  echo "opgate_add_gate: $1" >&2
  exit 2
}

stem=$1
shift
# A server must not show an earlier run's report.
rm -f "$stem".{csv,xml,json,html}
mkdir -p "$(dirname "$stem")"

for flag; do
  [[ $flag == --lib=* ]] || continue
  library=${flag#--lib=}
  [[ -f $library ]] || refuse "LIBRARY names '$library', which is not a file; is it built?"
  if grep -qF "this file holds opgate's own kernels" "$library"; then
    refuse "LIBRARY names '$library', which is opgate's own; name the library under test"
  fi
done

"$@" --output "$stem.csv"
# A runner also succeeds when it only validates, prepares data or prints its help.
grep -qs ',PASS,' "$stem.csv" || refuse "no case ran and passed, so nothing was gated; see ARGS"
