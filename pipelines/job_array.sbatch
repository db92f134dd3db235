#!/usr/bin/env bash
# A study as a SLURM job array, with no coordinator:
#   sbatch --array=0-$(( $(prl study FILE.toml --count) - 1 )) pipelines/job_array.sbatch FILE.toml DIR
#   prl report DIR
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=01:00:00
set -euo pipefail
prl study "$1" --out "$2" --index "$SLURM_ARRAY_TASK_ID"
