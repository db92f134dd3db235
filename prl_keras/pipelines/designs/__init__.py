"""Designs: the ways in which stimuli come to have levels."""

from prl_keras.pipelines.designs.base import Design
from prl_keras.pipelines.designs.categories import Categories
from prl_keras.pipelines.designs.conditions import Conditions
from prl_keras.pipelines.designs.manipulated import Manipulated
from prl_keras.pipelines.designs.plain import Plain

__all__ = ["Categories", "Conditions", "Design", "Manipulated", "Plain"]
