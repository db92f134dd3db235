"""Manipulations: the ways in which one stimulus can be shown. Each has named levels."""

from prl_keras.pipelines.manipulations.appearance import *
from prl_keras.pipelines.manipulations.base import *
from prl_keras.pipelines.manipulations.geometry import *
from prl_keras.pipelines.manipulations.sound import *
