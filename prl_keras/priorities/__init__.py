"""Priorities: what a learner likes. Each turns a record into N scores, of which higher is preferred."""

from prl_keras.priorities.base import *
from prl_keras.priorities.combine import *
from prl_keras.priorities.compression import *
from prl_keras.priorities.energy import *
from prl_keras.priorities.novelty import *
from prl_keras.priorities.similarity import *
from prl_keras.priorities.skill import *
from prl_keras.priorities.surprise import *
