"""The manual says what the code and the stored results say."""

import importlib
import re

import pytest
from helpers import ROOT

from prl_keras.core import files
from prl_keras.papers.drawing import draw_figure
from prl_keras.papers.figures import FIGURES
from prl_keras.papers.tables import read_evidence

PAGES = {page.name: page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md")}


@pytest.fixture
def fill(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "scripts")
    return importlib.import_module("fill")


def test_the_tables_are_those_that_make_tables_writes(fill):
    assert [path.name for path, text in fill.contents().items() if path.read_text(encoding="utf-8") != text] == []


def test_every_claim_and_every_setting_has_its_place(fill):
    places = [place[2].split() for text in PAGES.values() for place in fill.PLACE.finditer(text)]
    shown = {kind: {name for place in places if place[0] == kind for name in place[1:]} for kind, *_ in places}
    verdicts = files.read_table(ROOT / "docs" / "figures" / "verdicts.csv")
    assert shown["evidence"] == set(verdicts["figure"])
    assert shown["overview"] >= set(verdicts.query("verdict != 'measured'")["figure"])
    assert shown["settings"] == {schema.__name__ for schema in fill.reference_tables.SCHEMAS}


def test_no_table_of_results_is_typed_by_hand(fill):
    typed = "\n".join(fill.PLACE.sub("", text) for text in PAGES.values())
    assert re.findall(r"^\|.*\| -?\d+\.\d+(?: \[.*\])? \|.*\d\.\d.*$", typed, re.MULTILINE) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_can_be_drawn_from_its_table(name, tmp_path, monkeypatch):
    monkeypatch.setattr("prl_keras.papers.drawing.save_figure", lambda figure, stem: None)
    evidence = read_evidence(ROOT / "docs" / "figures", name)
    drawn = draw_figure(FIGURES[name], evidence, "", tmp_path / name, is_sequential=False)
    assert any(ax.has_data() for ax in drawn.drawing.axes)
    ticks = [tick for ax in drawn.drawing.axes for tick in (*ax.get_xticklabels(), *ax.get_yticklabels())]
    assert not any("$" in tick.get_text() for tick in ticks)  # our style would print a formula's source
