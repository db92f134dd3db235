"""The frame of every page: a finding in words, then sections of text, figures and tables."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from prl_keras import __version__
from prl_keras.core.files import write_text
from prl_keras.report.style import as_svg


@dataclass
class Section:
    """One part of a page.

    Attributes:
        heading: Its heading.
        text: A paragraph below that.
        figures: Its figures, by a description of each.
        table: A table below them.
        points: A list of remarks.
        links: From each link's text to its file.
        folded: Whether it opens only on a click.
    """

    heading: str
    text: str = ""
    figures: Mapping[str, Figure] = field(default_factory=dict)
    table: pd.DataFrame | None = None
    points: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False


def cell(value: Any) -> str:
    """Return a `value` as a table shows it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    return f"{value:.3g}" if isinstance(value, float) and abs(value) < 1000 else str(value)


def seed_names(seeds: Any) -> str:
    """Return `seeds` in words, such as "seeds 20–22"."""
    seeds = sorted({int(seed) for seed in seeds})
    if len(seeds) > 2 and seeds[-1] - seeds[0] == len(seeds) - 1:
        return f"seeds {seeds[0]}–{seeds[-1]}"
    noun = "seed" if len(seeds) == 1 else "seeds"
    return f"{noun} {', '.join(map(str, seeds))}"


def settings_section(config: Mapping[str, Any]) -> Section:
    """Return the folded section that lists a `config`'s settings and versions."""
    settings = {name: value for name, value in config["settings"].items() if value not in (None, {}, [])}
    rows = [*settings.items(), *config["environment"]["versions"].items()]
    table = pd.DataFrame([(name, str(value)) for name, value in rows], columns=["setting", "value"])
    return Section("Settings and versions", table=table, folded=True)


def write_page(path: Path, title: str, scale: str, finding: Sequence[str], sections: Sequence[Section]) -> None:
    """Write a page that needs no other file. All text is escaped.

    Args:
        path: The file.
        title: Its heading.
        scale: Names the data, its size and the seeds.
        finding: Its first paragraphs, of which the first is the headline.
        sections: The rest.
    """
    environment = jinja2.Environment(loader=jinja2.PackageLoader("prl_keras.report"), autoescape=True, trim_blocks=True)
    environment.filters["cell"] = cell
    environment.filters["embedded"] = lambda figure: base64.b64encode(as_svg(figure)).decode()
    page = environment.get_template("page.html")
    write_text(path, page.render(title=title, scale=scale, finding=finding, sections=sections, version=__version__))
