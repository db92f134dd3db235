"""Finding which stimulus a table's cell names, with or without its folder and its extension."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from prl_keras.core.errors import UserError, listed
from prl_keras.core.typed_tables import label_key
from prl_keras.pipelines.sources.file_types import is_stimulus_extension

_TAG = re.compile(r"""<(?:img|audio|source)\b[^>]*?\bsrc\s*=\s*["']?([^"'>]+)""", re.IGNORECASE)
Path = tuple[str, ...]


def _parts(name: str) -> Path:
    folded = unicodedata.normalize("NFC", name.strip().casefold()).replace("\\", "/")
    return tuple(part for part in folded.split("/") if part not in ("", ".", ".."))


def _without_extension(parts: Path) -> Path:
    stem, dot, extension = parts[-1].rpartition(".")
    return (*parts[:-1], stem) if stem and is_stimulus_extension(dot + extension) else parts


def stem_of(name: str) -> str:
    """Return a file's `name` without its folders and its extension."""
    return _without_extension(_parts(name) or ("",))[-1]


class FileNames:
    """The `names` of some stimuli, and the `conditions` of those that have one."""

    def __init__(self, names: Iterable[str], conditions: Mapping[str, str]) -> None:
        self._conditions = conditions
        self._by_stem: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        for name in names:
            self._by_stem[stem_of(name)].append((name, _parts(name) or ("",)))
        self._folders_above: dict[str, tuple[str, str]] = {}
        self._found: dict[tuple[str, str], list[str]] = {}

    def find(self, cell: str, condition: str = "") -> str | None:
        """Return the stimulus that a `cell` names, or None. The row's `condition` settles which version is meant.

        Raises:
            UserError: If it could be either of two, or if cells with different folders name the same stimulus.

        Example:
            >>> names = FileNames(["round/a.png", "sharp/a.png", "sharp/b.png"], {})
            >>> names.find("C:/stimuli/Round/a.PNG"), names.find("b"), names.find("practice/b.png")
            ('round/a.png', 'sharp/b.png', None)
        """
        found = self.find_all(cell, condition)
        if len(found) > 1:
            raise UserError(
                f"the cell shows {listed(found)}, so it is unclear which was rated. Add a column that says."
            )
        return found[0] if found else None

    def find_all(self, cell: str, condition: str = "") -> list[str]:
        """Do what `find` does for a `cell` that may show several stimuli, as the HTML that jsPsych stores can."""
        if (cell, condition) not in self._found:
            texts = [html.unescape(source) for source in _TAG.findall(cell)] or [cell]
            each = (self._find(text, condition) or self._find(unquote(text), condition) for text in texts)
            self._found[cell, condition] = list(filter(None, each))
        return self._found[cell, condition]

    def _find(self, text: str, condition: str) -> str | None:
        given = _parts(text)
        if not given:
            return None
        fitting = [(name, parts) for name, parts in self._by_stem.get(stem_of(text), []) if _same_folders(given, parts)]
        if condition and len(fitting) > 1:
            in_condition = [
                each for each in fitting if label_key(self._conditions.get(each[0], "")) == label_key(condition)
            ]
            fitting = in_condition or fitting
        if len(fitting) > 1:  # the chords CM7 and Cm7 differ in case alone
            fitting = [each for each in fitting if text.strip() in (each[0], each[0].rpartition(".")[0])] or fitting
        exact = [each for each in fitting if each[1] == given[-len(each[1]) :]]
        fitting = [each for each in exact if len(each[1]) == max(len(other[1]) for other in exact)] or fitting
        if len(fitting) > 1:
            raise UserError(
                f"{text!r} could be any of {listed([name for name, _ in fitting], 3)}. Give its folder too, or for "
                "ratings add a column named condition."
            )
        if not fitting:
            return None
        name, parts = fitting[0]
        if len(given) > len(parts):
            folder, other = self._folders_above.setdefault(name, (given[-len(parts) - 1], text))
            if folder != given[-len(parts) - 1]:
                raise UserError(
                    f"{text!r} and {other!r} are in different folders, and both could be {name}. Remove one."
                )
        return name


def _same_folders(one: Path, other: Path) -> bool:
    """As far up as both go."""
    return all(a == b for a, b in zip(one[-2::-1], other[-2::-1], strict=False))
