"""How much memory this process may take, which in a container or a cluster's job is less than the machine has."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
#: For versions 2 and 1 of Linux's control groups: the folder, the limit's file, and the entry for what is in use.
_VERSIONS = (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss"))


def total_memory() -> int:
    """Return the bytes that this process could have if nothing else ran."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _quotas())])


def free_memory() -> int:
    """Return the bytes that it could take now."""
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _quotas())])


def _quotas() -> Iterator[tuple[int, int]]:
    """The limit and the use of each control group that this process is in. Cached files don't count as use."""
    lines = _OWN_GROUP.read_text().splitlines() if _OWN_GROUP.exists() else []
    own = {controllers: Path(path.lstrip("/")) for _, controllers, path in (line.split(":", 2) for line in lines)}
    for controller, limit_file, use_entry in _VERSIONS:
        innermost = own.get(controller, Path())
        for group in (innermost, *innermost.parents):
            folder = _GROUPS / controller / group
            with suppress(OSError, ValueError, KeyError):  # no such group, or "max" for no limit
                statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit_file).read_text()), int(statistics[use_entry])
