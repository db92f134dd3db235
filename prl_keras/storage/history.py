"""What was measured while a learner trained."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pandas as pd

from prl_keras.core import files


class Entry(NamedTuple):
    """One measured number: a row of a long table.

    Attributes:
        measure: What was measured, such as "loss".
        value: The number, or None where there was nothing to measure.
        level: The level or arm that it is about, or None if it is about all of them.
    """

    measure: str
    value: float | None
    level: str | None = None


def by_level(measure: str, values: Mapping[str, float | None] | None) -> list[Entry]:
    """Return an entry for each level of `values`.

    Example:
        >>> by_level("share", {"red": 0.75, "green": 0.25})[1]
        Entry(measure='share', value=0.25, level='green')
    """
    return [Entry(measure, value, level) for level, value in (values or {}).items()]


@dataclass
class History:
    """The measurements of one run.

    Attributes:
        measurements: A list of entries for each time that the learner was measured.

    Example:
        >>> history = History([[Entry("loss", 0.5), Entry("share", 1.0, "red")]])
        >>> list(history.wide()), list(history.overall()), list(history.by_level("share"))
        (['loss', 'share_red'], ['loss'], ['red'])
    """

    measurements: list[list[Entry]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.measurements)

    def add(self, entries: Iterable[Entry]) -> None:
        """Append one measurement."""
        self.measurements.append([entry._replace(value=files.plain(entry.value)) for entry in entries])

    def overall(self) -> pd.DataFrame:
        """Return a row for each measurement, and a column for each measure that concerns no single level."""
        rows = [{entry.measure: entry.value for entry in row if entry.level is None} for row in self.measurements]
        return pd.DataFrame(rows).apply(pd.to_numeric)

    def by_level(self, measure: str) -> pd.DataFrame:
        """Return one measure, with a row for each measurement and a column for each level."""
        rows = [{entry.level: entry.value for entry in row if entry.measure == measure} for row in self.measurements]
        return pd.DataFrame(rows, dtype=float)

    def wide(self) -> pd.DataFrame:
        """Return the view that `history.csv` holds, whose columns are MEASURE and MEASURE_LEVEL."""

        def column(entry: Entry) -> str:
            return entry.measure if entry.level is None else f"{entry.measure}_{entry.level}"

        return pd.DataFrame([{column(entry): entry.value for entry in row} for row in self.measurements])

    def to_json(self) -> str:
        """Return the text that is stored."""
        return json.dumps(self.measurements, ensure_ascii=False)

    @classmethod
    def from_lists(cls, stored: Iterable[Iterable[list]]) -> Self:
        """Return the history whose `to_json` was parsed as `stored`."""
        return cls([[Entry(*entry) for entry in row] for row in stored])
