"""Each kind of folder's page, drawn from the folder's files alone."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any


def write_report(folder: Path, config: Mapping[str, Any]) -> None:
    kind = {"bandit run": "explore"}.get(config["kind"], config["kind"])
    getattr(import_module(f"prl_keras.report.{kind}_page"), f"write_{kind}_page")(folder, config)
