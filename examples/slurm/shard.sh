#!/usr/bin/env bash
# One task of the job array: shard.sh FOLDER SHARDS RUNNER FLAG...
#SBATCH --nodes=1
#SBATCH --ntasks=1
set -euo pipefail

folder=$1
shards=$2
runner=$3
shift 3

# Where Slurm binds no task to its cores, the runner would take all of the node's.
export OPGATE_NUM_THREADS=${OPGATE_NUM_THREADS:-${SLURM_CPUS_ON_NODE:-1}}
exec "$runner" --shard "$SLURM_ARRAY_TASK_ID/$shards" -o "$folder/shard-$SLURM_ARRAY_TASK_ID.csv" "$@"
