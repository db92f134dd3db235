"""Sources: stimuli, and labels where there are any, in a train and a test split."""

from prl_keras.pipelines.sources.array_files import *
from prl_keras.pipelines.sources.bundled import *
from prl_keras.pipelines.sources.cutting import *
from prl_keras.pipelines.sources.harmonic import *
from prl_keras.pipelines.sources.idx_files import *
from prl_keras.pipelines.sources.image_files import *
from prl_keras.pipelines.sources.leaves import *
from prl_keras.pipelines.sources.like_a_diet import *
from prl_keras.pipelines.sources.lookup import *
from prl_keras.pipelines.sources.picture_reading import *
from prl_keras.pipelines.sources.reading import *
from prl_keras.pipelines.sources.sound_files import *
from prl_keras.pipelines.sources.sound_reading import *
from prl_keras.pipelines.sources.source import *
from prl_keras.pipelines.sources.tfds_data import *
