"""The kinds of learner, each in a file of its own, and the list in which settings find them and their methods."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prl_keras.core.errors import UserError, check_choice
from prl_keras.core.origin import is_shipped
from prl_keras.runs.learner import Learner, Method
from prl_keras.runs.learners.agent import AgentLearner
from prl_keras.runs.learners.bandit import BanditLearner
from prl_keras.runs.learners.passive import PassiveLearner
from prl_keras.settings.runs import ACTIVE_EXPERIMENTS
from prl_keras.tasks.active import ActiveTask

LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner for learner in (PassiveLearner, BanditLearner, AgentLearner)
}


def register_learner(learner: type[Learner]) -> type[Learner]:
    """Make a kind of learner known to `prl.run` and `prl.Study`, as the setting `learner`.

    Args:
        learner: Its class, which is returned, so that this can decorate it.

    Raises:
        UserError: If a shipped learner has its name.
    """
    if is_shipped(LEARNERS.get(learner.name)):
        raise UserError(f"A shipped learner has the name {learner.name!r}. Choose another.")
    LEARNERS[learner.name] = learner
    return learner


def register_method(learner: type[Learner], method: Method) -> None:
    """Give a kind of learner a further method, such as a new control. It replaces one of yours of the same name.

    Args:
        learner: The learner's class.
        method: The method.

    Raises:
        UserError: If one of the learner's own methods has its name.
    """
    if any(known.name == method.name and not known.is_registered for known in learner.methods):
        raise UserError(f"The learner already has a method {method.name!r}. Choose another.")
    others = [known for known in learner.methods if known.name != method.name]
    learner.methods = [*others, replace(method, is_registered=True)]


def choose_learner(given: Mapping[str, Any]) -> tuple[type[Learner], dict[str, Any]]:
    """Return the kind of learner that some settings ask for, and the settings without `learner`.

    Without that setting it is the bandit if they name a world or arms, the agent if it can move in their task, and
    else the passive learner.

    Raises:
        UserError: If there is no learner of that name.
    """
    settings = dict(given)
    default: type[Learner] = PassiveLearner
    if BanditLearner.OWN_TASKS & set(settings):
        default = BanditLearner
    elif settings.get("experiment") in ACTIVE_EXPERIMENTS or isinstance(settings.get("task"), ActiveTask):
        default = AgentLearner
    name = settings.pop("learner", default.name)
    check_choice("learner", name, LEARNERS)
    return LEARNERS[name], settings
