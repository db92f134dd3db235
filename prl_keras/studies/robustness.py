"""The standard check that a finding doesn't hang on one choice of settings."""

from collections.abc import Mapping
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.priorities.energy import as_energy
from prl_keras.runs.make_parts import make_network
from prl_keras.runs.planning import Request
from prl_keras.settings.describe import describe
from prl_keras.settings.length import total_steps
from prl_keras.settings.runs import RunSettings


def robustness_conditions(request: Request) -> dict[str, dict[str, Any]]:
    """Return a `request`'s own setting, and those with one of k, ε, the code's size, the length or the energy changed.

    What the run doesn't have, such as k under a selector of the user's own, is left out.

    Raises:
        UserError: If the learner is not passive.
    """
    settings = request.settings
    if not isinstance(settings, RunSettings):
        raise UserError("robustness varies the settings of a passive learner. Give this study a grid of its own.")
    task = request.load_task()
    steps = total_steps(dict(settings), len(task.source.train))
    others: dict[str, list[Any]] = {}
    if settings.selector is None:
        others["k"] = _half_and_double(settings.k, most=settings.batch_size - 1)
        others["epsilon"] = [epsilon for epsilon in (0.0, 0.2) if epsilon != settings.epsilon]
    if settings.model is None or isinstance(settings.model, Mapping):
        arguments = make_network(settings, task, 0).arguments
        if "latent" in arguments:
            name = "model.latent" if "latent" in (settings.model or {}) else "latent"
            others[name] = _half_and_double(arguments["latent"])
    others["steps"] = _half_and_double(steps)
    priority = {} if settings.priority is None else settings.priority
    if isinstance(priority, Mapping) and priority.get("name", "Compression") == "Compression":
        own = describe(as_energy(priority.get("energy", task.energy)))
        suitable = ("laplacian", "sobel", "gaussian") if len(task.shape) == 3 else ()
        others["priority.energy"] = [energy for energy in suitable if energy != own][:2]
    return {"as given": {}} | {f"{name} = {value}": {name: value} for name in others for value in others[name]}


def _half_and_double(number: int, most: int | None = None) -> list[int]:
    return [other for other in (number // 2, 2 * number) if 1 <= other <= (most or other)]
