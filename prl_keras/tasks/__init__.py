"""The four experiments of López et al. (2024), as tasks."""

from prl_keras.tasks.experiments import *
