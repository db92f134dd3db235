"""Write the manual's tables from the code, docs/figures and benchmarks/results: `make tables`.

A page marks a table's place with `<!-- table: FUNCTION ARGUMENT... -->` and, after it, `<!-- end -->`.
"""

import re
from pathlib import Path

import claim_tables
import reference_tables
import result_tables

ROOT = Path(__file__).parents[2]
PLACE = re.compile(r"(<!-- table: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
MAKERS = {**vars(result_tables), **vars(reference_tables), **vars(claim_tables)}


def filled(page):
    def fill(place):
        name, *arguments = place[2].split()
        return f"{place[1]}\n{MAKERS[name](*arguments)}\n\n{place[3]}"

    return PLACE.sub(fill, page.read_text(encoding="utf-8"))


def contents():
    """What each file should hold."""
    verdicts = claim_tables.verdicts()[["figure", "claim", "verdict", "seeds", "seeds_needed", "evidence"]]
    pages = {page: filled(page) for page in ROOT.glob("docs/*.md")}
    return {**pages, claim_tables.FOLDER / "verdicts.csv": verdicts.to_csv(index=False, lineterminator="\n")}


if __name__ == "__main__":
    for path, text in contents().items():
        path.write_text(text, encoding="utf-8", newline="\n")
