"""One run: the kinds of learner, their methods, the loop that trains any of them, and the processes that it runs in."""

from prl_keras.runs.learner import Learner, Method, assign_values, values_of
from prl_keras.runs.learners import AgentLearner, BanditLearner, PassiveLearner, register_learner, register_method
from prl_keras.runs.make_parts import make_network, make_priority
from prl_keras.runs.measuring import measure_on_task
from prl_keras.settings.runs import LearnerSettings
from prl_keras.storage.history import Entry
from prl_keras.storage.results import Outcome, Result

__all__ = [
    "AgentLearner",
    "BanditLearner",
    "Entry",
    "Learner",
    "LearnerSettings",
    "Method",
    "Outcome",
    "PassiveLearner",
    "Result",
    "assign_values",
    "make_network",
    "make_priority",
    "measure_on_task",
    "register_learner",
    "register_method",
    "values_of",
]
