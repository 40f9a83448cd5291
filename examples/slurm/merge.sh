#!/usr/bin/env bash
# The job that follows the array: merge.sh FOLDER SHARDS RUNNER
#SBATCH --nodes=1
#SBATCH --ntasks=1
set -euo pipefail

folder=$1
shards=$2
runner=$3

# Each file is named, and not globbed, so that the message names the one that is missing.
files=()
for ((shard = 1; shard <= shards; ++shard)); do files+=("$folder/shard-$shard.csv"); done
exec "$runner" --merge "${files[@]}" -o "$folder/result.csv" \
  --junit "$folder/junit.xml" --json "$folder/result.json" --html "$folder/report.html"
