"""The papers' figures: the runs behind each, its table, and a verdict on each claim."""

from prl_keras.studies.papers.reproduction import FIGURES, draw, reproduce

__all__ = ["FIGURES", "draw", "reproduce"]
