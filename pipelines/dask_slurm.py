"""Run a study on a SLURM cluster, through Dask. The folders must be on a file system that all nodes share.

python pipelines/dask_slurm.py pipelines/controls.toml runs/controls
"""

import sys

from dask_jobqueue import SLURMCluster

import prl_keras as prl


def cluster():
    """Each worker does one run at a time, on one core. Add your site's queue and account."""
    return SLURMCluster(cores=1, processes=1, memory="4GB", walltime="04:00:00")


if __name__ == "__main__":
    study = prl.Study(sys.argv[1])
    with cluster() as workers:
        workers.scale(jobs=min(len(study), 20))
        study.run(sys.argv[2], scheduler=workers.scheduler_address)
