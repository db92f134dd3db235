"""The active learner of Li's paper: a bandit, and the worlds from which it chooses its inputs."""

from prl_keras.exploration.bandit import *
from prl_keras.exploration.explorer import *
from prl_keras.exploration.generators import *
from prl_keras.exploration.scenes import *
from prl_keras.exploration.shapes3d import *
from prl_keras.exploration.worlds import *
