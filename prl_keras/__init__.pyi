from . import analysis as analysis
from . import exploration as exploration
from . import models as models
from . import priorities as priorities
from . import report as report
from . import runs as runs
from . import selectors as selectors
from . import tasks as tasks
from . import tuning as tuning
from .core.errors import UserError as UserError
from .core.own_code import code_version as code_version
from .core.runtime import configure as configure
from .papers.reproduction import reproduce as reproduce
from .pipelines import manipulations as manipulations
from .pipelines import sources as sources
from .pipelines.schedule import Stage as Stage
from .pipelines.spectrogram import LogSpectrogram as LogSpectrogram
from .pipelines.spectrogram import Spectrogram as Spectrogram
from .runs.commands import explore as explore
from .runs.commands import run as run
from .runs.scoring import score as score
from .studies.study import Study as Study
from .studies.summary import figures as figures
from .tasks.task import Task as Task
from .training.prioritized import Prioritized as Prioritized
from .training.saving import load_model as load_model

__version__: str
