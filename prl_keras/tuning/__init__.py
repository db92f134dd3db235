"""Searches with KerasTuner."""

from prl_keras.tuning.hypermodel import HyperModel
from prl_keras.tuning.searches import search
from prl_keras.tuning.tuners import GridSearch

__all__ = ["GridSearch", "HyperModel", "search"]
