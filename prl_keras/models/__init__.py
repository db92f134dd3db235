"""Representations: Keras models whose forward pass yields a per-sample `Record`."""

from prl_keras.models.contrastive import *
from prl_keras.models.conv import *
from prl_keras.models.dense import *
from prl_keras.models.discrete_vae import *
from prl_keras.models.grouped import *
from prl_keras.models.optimizer import *
from prl_keras.models.record import *
from prl_keras.models.representation import *
from prl_keras.models.vae import *
