"""What a study concludes, as typed values. `answers.csv` and `trends.csv` are views of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from prl_keras.analysis.deciding import Decision as Decision
from prl_keras.storage.listed_runs import OVERALL


@dataclass(frozen=True)
class Answer:
    """The primary comparison in one setting of a study.

    Attributes:
        labels: The setting.
        answer: That of its `decision`; or "not learned" or "pending", and then there is none.
        decision: The verdict on the differences.
        measure: What is compared: the bias; a level's share of the votes, if none is expected; or another outcome.
        level: That level, which was picked among all of them.
        differences: The treatment minus its control, for each seed that the decision rests on.
        treatment_mean: The treatment's mean over those seeds.
        control_mean: The control's.
        late_change: By how much the difference changed from the third quarter of training to the last, if known.
        late_movement: The mean size of that change in each seed.
        settled: Whether the difference had stopped moving; None if that can't be told.
        not_learned: For each of the two methods, how many of its runs haven't learned, and how many it has.
        remedy: What most of those runs need.
    """

    labels: Mapping[str, Any]
    answer: str
    decision: Decision | None = None
    measure: str = "bias"
    level: str = OVERALL
    differences: Mapping[int, float] = field(default_factory=dict)
    treatment_mean: float | None = None
    control_mean: float | None = None
    late_change: float | None = None
    late_movement: float | None = None
    settled: bool | None = None
    not_learned: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    remedy: str | None = None

    def row(self) -> dict[str, Any]:
        """Return its row of `answers.csv`."""
        row = {**self.labels, "answer": self.answer, "remedy": self.remedy}
        if self.decision is None:
            return row
        facts = ("measure", "level", "treatment_mean", "control_mean", "late_change", "settled")
        return {**row, **decision_row(self.decision), **{name: getattr(self, name) for name in facts}}


def decision_row(decision: Decision) -> dict[str, Any]:
    """Return a `decision` as a table's row."""
    facts = ("low", "high", "confidence", "higher", "lower", "seeds_needed")
    named = {"answer": decision.answer, "seeds": decision.seeds, "difference": decision.mean}
    no_width = {"low": None, "high": None} if decision.low == decision.high else {}
    return named | {name: getattr(decision, name) for name in facts} | no_width


@dataclass(frozen=True)
class Trend:
    """How the primary difference changes along one numeric setting.

    Attributes:
        decision: The verdict on the rise of a straight line that is fitted to the ranks of the setting's values.
        is_steady: Whether the mean difference never turns back against that line by more than the margin.
        peak: The value at which the mean difference is furthest from zero.
    """

    decision: Decision
    is_steady: bool
    peak: float


@dataclass(frozen=True)
class Conclusion:
    """All that a study concludes.

    Attributes:
        treatment: The method that is put to the test.
        control: That of the primary comparison; None if the study lacks one of the two, and then there are no answers.
        margin: Differences smaller than this count as none.
        is_sequential: Whether seeds were added until there was an answer.
        varied: The labels whose values differ between the settings.
        axes: The same, if they are one or two numbers; and else none.
        answers: One for each setting.
        trends: For each axis, how the difference changes along it, over the settings that have a decision.
    """

    treatment: str
    control: str | None
    margin: float
    is_sequential: bool
    varied: list[str]
    axes: list[str]
    answers: list[Answer] = field(default_factory=list)
    trends: dict[str, Trend] = field(default_factory=dict)
