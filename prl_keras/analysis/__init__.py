"""What a learner came to prefer, and how its code is organised."""

from prl_keras.analysis.behaviour import *
from prl_keras.analysis.confounds import *
from prl_keras.analysis.deciding import *
from prl_keras.analysis.disentanglement import *
from prl_keras.analysis.item_statistics import *
from prl_keras.analysis.preferences import *
from prl_keras.analysis.probing import *
from prl_keras.analysis.simple_measures import *
from prl_keras.analysis.statistics import *
