#!/usr/bin/env bash
# A study as a SLURM job array, with no coordinator:
#   sbatch --array=0-99 pipelines/job_array.sbatch FILE.toml DIR
#   prl report DIR
# SLURM limits an array's indices, so of N tasks, counted from 0, each does every Nth run. Allow the time for that.
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
set -euo pipefail
runs=$(prl study "$1" --count)
status=0
for ((index = SLURM_ARRAY_TASK_ID; index < runs; index += SLURM_ARRAY_TASK_COUNT)); do
  prl study "$1" --out "$2" --index "$index" || status=1
done
exit "$status"
