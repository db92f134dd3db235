"""Selectors: how a passive learner acts on its priority. Each turns N scores into N loss weights."""

from prl_keras.selectors.base import *
from prl_keras.selectors.soft import *
from prl_keras.selectors.threshold import *
from prl_keras.selectors.top_k import *
