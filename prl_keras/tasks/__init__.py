"""The four experiments of López et al. (2024) as tasks, and two in which an agent can move."""

from prl_keras.tasks.experiments import *
