"""A table gives the rows that its author meant, or names the line that is in doubt."""

import csv

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prl_keras as prl
from prl_keras.analysis import read_behaviour
from prl_keras.core.typed_tables import parse_number, read_rows

LEVELS = ["0", "45", "90"]
CLEAN = {"0": 4, "45": 2, "90": 3}


def behaviour(folder, text, levels=LEVELS):
    (folder / "b.csv").write_text(text, encoding="utf-8")
    return read_behaviour(folder / "b.csv", levels)


@pytest.mark.parametrize(
    "text",
    [
        "trial,level,preference\nfixation,,\na,0,4\nfixation\nb,45,2\nc,90,3\n",
        'level,preference,note\n0,4,"two\nlines, here"\n45,2,5" wide\n90,3,"""hi"" he said"\n',
        '"level";"preference"\n"0" ;"4,0"\n"45.0";"2"\n"9e1";"3"\n',
        ",level,preference\n0,0,4\n1,45,2\n2,90,3\n",
        "level,preference,\n0,4,check this\n45,2,\n90,3\n",
        "level,preference\n0,4,\n45,2,\n90,3,\n",
        "level,preference,trials\n0,4,5\n45,2,25\n90,3,75\n",
    ],
)
def test_an_untidy_table_equals_the_clean_one(text, tmp_path):
    assert behaviour(tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('level,preference,note\n0,4,ok\n45,2,"he said\n90,3,x\n', "line 3: a quote"),
        ('level,preference,note\n0,4,"a\n45,2,x\n90,3,"b"\n', "line 2: a quote"),
        ('level,preference,note\n0,4,"\n45,2,"\n90,3,x\n', "line 2: a quote"),
        ('note;level;preference\n"a;0;4\nb";45;2\nc;90;3\n', "line 2: a quote"),
        ("level,preference,\n0,4,5\n", "line 2 has more cells"),
        ("level,preference,note\n45,2,\n0,4,5,\n", "line 3 has more cells"),
        ("level,preference,note,\n0,4,5,ok\n", "line 2 has more cells"),
        ("time,level,preference,\n1,0,45,2\n", "line 2 has more cells"),
        ("level,preference\n0,4_5\n", "line 2: expected a number"),
        ("level,preference\n4_5,1\n", "line 2: Unknown level '4_5'"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(text, message, tmp_path):
    with pytest.raises(prl.UserError, match=message):
        behaviour(tmp_path, text)


def test_levels_are_found_in_any_spelling(tmp_path):
    found = behaviour(tmp_path, "level,preference\nCAFE\u0301,1\n45,2\n50%,3\n", ["café", "45.0", "0.5"])
    assert found == {"café": 1, "45.0": 2, "0.5": 3}


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_that_python_writes_is_read_back(number):
    assert parse_number(repr(number), "") == number


@given(st.lists(st.text('a1,;" ', min_size=1).filter(str.strip), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, labels, separator):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("file", "label"), *enumerate(labels)])
    rows = read_rows(tmp_path / "t.csv", ["file", "label"])
    assert [row["label"] for row in rows.values()] == [label.strip() for label in labels]


def test_a_workbook_is_read_from_the_one_sheet_with_the_columns(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "b.xlsx"
    book.active.append(["About this study"])
    sheet = book.create_sheet("ratings")
    for row in (["Pilot"], [], [None, "Level", "Preference"], [1, 0, 4], [2, 45.0, "2", "late"], [3], [4, "90", 3.0]):
        sheet.append(row)
    book.save(path)
    assert read_behaviour(path, LEVELS) == CLEAN
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(prl.UserError, match=r"exactly one sheet.*ratings Copy"):
        read_behaviour(path, LEVELS)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(prl.UserError, match="as an Excel workbook"):
        read_behaviour(path, LEVELS)
