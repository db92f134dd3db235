"""Each kind of folder's page, drawn from the folder's files alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prl_keras.core.errors import check_choice
from prl_keras.report.explore_page import write_explore_page
from prl_keras.report.run_page import write_run_page
from prl_keras.report.search_page import write_search_page
from prl_keras.report.study_page import write_study_page

_PAGES = {
    "run": write_run_page,
    "bandit run": write_explore_page,
    "search": write_search_page,
    "study": write_study_page,
}


def write_report(folder: Path, config: Mapping[str, Any]) -> None:
    check_choice("kind of folder", config["kind"], _PAGES)
    _PAGES[config["kind"]](folder, config)
