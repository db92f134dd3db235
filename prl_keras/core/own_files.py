"""The files behind a user's code: its modules, the modules that those import, and a hash of each."""

import ast
import functools
import hashlib
import importlib.util
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from prl_keras.core.origin import is_own_file


def own_module(name: str) -> ModuleSpec | None:
    """Return where the module of this name is, if it is one of the user's own. The running script is none."""
    package = name.rpartition(".")[0]
    if name == "__main__" or (package and own_module(package) is None):
        return None  # looking inside a library's package would import it
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return spec if any(is_own_file(name, place) for place in places) else None


def module_files(name: str, file: str) -> dict[str, Path]:
    """Return the file of a module and of every module of the user's own that it imports, however indirectly.

    Args:
        name: The module's dotted name.
        file: Its file.

    Returns:
        The files by the names of their modules.
    """
    found, waiting = {}, [(name, Path(file))]
    while waiting:
        name, path = waiting.pop()
        if name in found or not path.is_file():
            continue
        found[name] = path
        for imported in _imports(name, path, _change_marks(path)):
            spec = own_module(imported)
            if spec is not None and spec.has_location:
                waiting.append((imported, Path(str(spec.origin))))
    return found


def file_hash(path: Path) -> str | None:
    """Return a hash of a file, or None if it is gone. The comments and layout of Python source don't count."""
    return _file_hash(path, _change_marks(path)) if path.is_file() else None


def _change_marks(path: Path) -> tuple[int, ...]:
    info = path.stat()
    return info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino


@functools.lru_cache(maxsize=4096)
def _file_hash(path: Path, change_marks: tuple[int, ...]) -> str:
    syntax = _syntax(path)
    if syntax is not None:
        return hashlib.sha256(ast.dump(syntax).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _syntax(path: Path) -> ast.Module | None:
    try:
        return ast.parse(path.read_bytes()) if path.suffix == ".py" else None
    except (SyntaxError, ValueError):
        return None


@functools.lru_cache(maxsize=4096)
def _imports(name: str, path: Path, change_marks: tuple[int, ...]) -> frozenset[str]:
    """The names of all that a module may import, with the packages above it and above them."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    names = [name]
    for node in ast.walk(_syntax(path) or ast.Module([], [])):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += imported_names(node.module or "", node.level, [alias.name for alias in node.names], package)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names += [str(argument.value) for argument in node.args[:1] if isinstance(argument, ast.Constant)]
    return frozenset(above for name in names for above in _with_packages(name))


def imported_names(module: str, level: int, members: list[str], package: str) -> list[str]:
    """Return the modules that `from MODULE import MEMBERS` may load, since each member may be a module too.

    Args:
        module: The name after `from`, without its leading dots.
        level: The number of those dots.
        members: The names after `import`.
        package: The package in which the statement stands.
    """
    try:
        base = importlib.util.resolve_name("." * level + module, package)
    except ImportError:
        return []
    return [base, *(f"{base}.{member}" for member in members)]


def _with_packages(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]
