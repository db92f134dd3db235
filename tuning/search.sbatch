#!/usr/bin/env bash
# A search across machines: one chief, and a worker for each further task. DIR must be shared by all nodes.
#   sbatch --ntasks=9 tuning/search.sbatch FILE.toml DIR
# The chief's port has no authentication, so use a network that you trust.
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=4G
#SBATCH --time=04:00:00
set -euo pipefail
address="${PRL_CHIEF:-$(hostname):8765}"
prl tune "$1" --out "$2" --role chief --address "$address" &
chief=$!
srun --ntasks=$((SLURM_NTASKS - 1)) prl tune "$1" --out "$2" --role worker --address "$address" &
wait "$chief"
