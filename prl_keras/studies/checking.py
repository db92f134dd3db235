"""Finding mistakes in a study's settings before any run, without making a model for each of thousands."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.core.own_code import OwnCode
from prl_keras.runs.planning import Request
from prl_keras.settings.describe import describe


class Checker:
    """Checks the numbers of every setting, and makes a learner for few.

    Settings that differ in numbers alone form a family. A learner is made for each that has one of its family's
    smallest or largest numbers, since that is where a limit shows.

    Args:
        requests: All the study's runs.
        code: Hashes the user's objects.

    Attributes:
        step_bytes: The most memory that a step of those learners needs.
    """

    def __init__(self, requests: Sequence[Request], code: OwnCode) -> None:
        self.step_bytes = 0
        self._settings = [_family_and_numbers(request, code) for request in requests]
        self._checked: set[tuple[str, tuple[float, ...]]] = set()
        by_family: dict[str, set[tuple[float, ...]]] = {}
        for family, numbers in self._settings:
            by_family.setdefault(family, set()).add(numbers)
        #: For each family, the (place, number) pairs that no learner has been made with yet.
        self._untried = {
            family: {(place, end(column)) for place, column in enumerate(zip(*rows, strict=True)) for end in (min, max)}
            for family, rows in by_family.items()
        }

    def check(self, index: int, labels: Mapping[str, Any], request: Request, task: Any) -> None:
        """Check one run, unless one of another seed has been.

        Args:
            index: Its place among the requests.
            labels: What the message calls it.
            request: The run.
            task: Its task.

        Raises:
            UserError: If its settings are wrong.
        """
        family, numbers = self._settings[index]
        if (family, numbers) in self._checked:
            return
        self._checked.add((family, numbers))
        try:
            request.learner.check(request.settings, request.method, task)
            if not self._untried[family].isdisjoint(enumerate(numbers)):
                self._untried[family].difference_update(enumerate(numbers))
                self.step_bytes = max(self.step_bytes, request.start(task).step_bytes)
        except UserError as error:
            where = ", ".join(f"{key} = {value}" for key, value in labels.items())
            raise UserError(f"With {where}: {error}") from error


def _family_and_numbers(request: Request, code: OwnCode) -> tuple[str, tuple[float, ...]]:
    numbers: list[float] = []

    def without_numbers(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_numbers(item) for key, item in value.items()}
        if isinstance(value, list):
            return [without_numbers(item) for item in value]
        if type(value) not in (int, float):
            return value
        numbers.append(value)
        return type(value).__name__

    family = without_numbers(describe({**dict(request.settings), "seed": 0}, code))
    return json.dumps([request.learner.name, family]), tuple(numbers)
