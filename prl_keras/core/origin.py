"""Telling whose code something is: ours, a library's, or the user's own."""

import functools
import json
import site
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import Any

_SHIPPED = ("prl_keras", "keras")


def is_shipped(thing: Any) -> bool:
    """Return whether a class or function comes with this package or with Keras."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _SHIPPED


@functools.cache
def is_own_file(module_name: str, file: str) -> bool:
    """Return whether a module is the user's own, and so may be edited without a new version.

    Args:
        module_name: The module's dotted name.
        file: Its file. Outside Python's library folders it is the user's own. Inside them it is too if it was
            installed from a folder or a repository, as a lab's own package is.
    """
    if module_name.partition(".")[0] in _SHIPPED:
        return False
    path = Path(file).resolve()
    in_library = any(path.is_relative_to(folder) for folder in _library_folders())
    return not in_library or path in _files_installed_from_source()


@functools.cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]


@functools.cache
def _files_installed_from_source() -> set[Path]:
    found = set()
    for package in metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if "dir_info" in origin or "vcs_info" in origin:
            found |= {Path(str(file.locate())).resolve() for file in package.files or ()}
    return found
