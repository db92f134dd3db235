"""Figures and self-contained pages."""

from prl_keras.report.charts import *
from prl_keras.report.plots import *
