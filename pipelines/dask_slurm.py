"""Run a study or a search on a SLURM cluster, through Dask. The folders must be on a file system that all nodes share.

python pipelines/dask_slurm.py study pipelines/controls.toml runs/controls
python pipelines/dask_slurm.py tune tuning/disparity.toml runs/search
"""

import argparse

from dask_jobqueue import SLURMCluster

import prl_keras as prl

# A worker retires shortly before SLURM would kill it. Its run resumes on the worker that takes its place.
RETIRE = ["--lifetime", "230m", "--lifetime-stagger", "5m"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="?", choices=["study", "tune"], default="study")
    parser.add_argument("file")
    parser.add_argument("out")
    given = parser.parse_args()
    # Each worker does one run at a time, on one core. Add your site's queue and account.
    with SLURMCluster(cores=1, processes=1, memory="4GB", walltime="04:00:00", worker_extra_args=RETIRE) as cluster:
        # A search sends one trial for each worker that there is, so it needs them before there is a backlog.
        cluster.adapt(minimum_jobs=8 if given.command == "tune" else 0, maximum_jobs=20)
        if given.command == "tune":
            prl.tuning.search(given.file, out=given.out, scheduler=cluster.scheduler_address)
        else:
            prl.Study(given.file).run(given.out, scheduler=cluster.scheduler_address)
