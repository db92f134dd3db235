"""The learners that act: Li's bandit with the worlds that it chooses from, and the agent with its environments."""

from prl_keras.exploration.bandit import *
from prl_keras.exploration.environments import *
from prl_keras.exploration.explorer import *
from prl_keras.exploration.eyes import *
from prl_keras.exploration.generators import *
from prl_keras.exploration.scenes import *
from prl_keras.exploration.shapes3d import *
from prl_keras.exploration.worlds import *
