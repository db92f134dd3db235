"""Getting settings from what users give: a name, a TOML file, `--set` or a Python object."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from prl_keras.core.errors import UserError, unknown
from prl_keras.core.typed_tables import read_text
from prl_keras.settings.base import Settings
from prl_keras.settings.runs import EXPERIMENTS, WORLDS
from prl_keras.settings.tables import nested


def given_settings(subject: Any, changes: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the unchecked settings that a command's first argument stands for, with `changes` laid over them.

    Args:
        subject: The name of an experiment or a world, a TOML file, a dict of settings, a `Task`, or None.
        changes: Further settings, whose keys may be dotted.

    Raises:
        UserError: If the name is unknown, or the file can't be read.

    Example:
        >>> given_settings("symmetry", {"epochs": 3})
        {'experiment': 'symmetry', 'epochs': 3}
    """
    return nested(changes or {}, _starting_point(subject))


def _starting_point(subject: Any) -> dict[str, Any]:
    if subject is None or isinstance(subject, Mapping | Settings):
        return dict(subject or {})
    if not isinstance(subject, str | Path):
        return {"task": subject}
    if subject in EXPERIMENTS:
        return {"experiment": subject}
    if subject in WORLDS:
        return {"world": subject}
    if Path(subject).is_file() or Path(subject).suffix:
        return read_toml(Path(subject))
    raise unknown("experiment", str(subject), [*EXPERIMENTS, *WORLDS])


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the settings in `key=value` pairs. A value is read as TOML if it can be, and else as text.

    Raises:
        UserError: If one is no such pair.

    Example:
        >>> parse_assignments(["k=25", "priority.energy=sobel", "expected=[0, 90]"])
        {'k': 25, 'priority.energy': 'sobel', 'expected': [0, 90]}
    """
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise UserError(f"--set takes key=value. Received: {assignment!r}.")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = {"True": True, "False": False}.get(text, text)
    return values


def is_path(data: Any) -> bool:
    """Return whether a value of the setting `data` is a path, and no name of a data set."""
    from prl_keras.pipelines.sources.lookup import is_name

    return isinstance(data, str) and not is_name(data)


def _is_own_diet(data: Any, folder: Path) -> bool:
    """Whether a bundled diet's name is that of something in this `folder`."""
    from prl_keras.pipelines.sources.lookup import DIETS

    return isinstance(data, str) and data in DIETS and (folder / data).exists()


def read_toml(path: Path) -> dict[str, Any]:
    """Return the settings in a file, with its paths taken as relative to the file.

    Raises:
        UserError: If it can't be read, or is not TOML.
    """
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " Text needs straight quotes, and a Windows path single ones: data = 'C:\\data'."
        raise UserError(f"{path} is not valid TOML: {error}.{hint}") from None

    def anchored(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            means = {"arms": dict.fromkeys(value, "data"), "behaviour": {"table": "behaviour"}}.get(key, {})
            return {inner: anchored(means.get(inner) or inner, item) for inner, item in value.items()}
        if isinstance(value, list):
            return [anchored(key, item) for item in value]
        is_beside = key == "table" and isinstance(value, str) and (path.parent / value).is_file()  # or in the data
        is_data = key in ("data", "test_data") and (is_path(value) or _is_own_diet(value, path.parent))
        if is_beside or is_data or (key == "behaviour" and isinstance(value, str)):
            return str(path.parent.resolve() / Path(value).expanduser())
        return value

    return anchored("", values)
