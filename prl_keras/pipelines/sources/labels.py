"""From labels as people spell them to classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError
from prl_keras.core.typed_tables import label_key


def unify_spellings(labels: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Give one spelling to labels that differ only in case, in Unicode form, or in how a number is written.

    Args:
        labels: Classes or groups. Those that aren't text are left as they are.

    Returns:
        The labels, each in its shortest spelling if it is a number, and else in its commonest one.

    Example:
        >>> unify_spellings(["Cat", "cat", "Cat", "45.0", "45"]).tolist()
        ['Cat', 'Cat', 'Cat', '45', '45']
    """
    values = np.asarray(labels)
    if values.dtype.kind not in "UOT":
        return values
    counts = Counter(values.tolist())
    spellings = defaultdict(list)
    for label in counts:
        if isinstance(label, str):
            spellings[label_key(label)].append(label)
    chosen: dict[str, str] = {}
    for key, alike in spellings.items():
        alike.sort(reverse=True)  # so that lower case wins a tie
        best = min(alike, key=len) if isinstance(key, Decimal) else max(alike, key=counts.__getitem__)
        chosen.update(dict.fromkeys(alike, best))
    return np.array([chosen.get(label, label) for label in values.tolist()], values.dtype)


def has_mixed_spellings(labels: Sequence[Any] | np.ndarray | None) -> bool:
    """Tell whether `unify_spellings` changes anything.

    Args:
        labels: Classes or groups, or None.

    Returns:
        Whether some label is spelled in two ways.
    """
    return labels is not None and set(unify_spellings(labels).astype(str)) != set(np.asarray(labels).astype(str))


def encode_labels(labels: Sequence[Any] | np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Number the classes. Names that are all numbers go in numeric order.

    Args:
        labels: A class for each stimulus, in any spelling.

    Returns:
        Each stimulus's index, and the classes' names.

    Raises:
        UserError: If a label is missing.

    Example:
        >>> encode_labels(["10", "9", "10.0"])
        (array([1, 0, 1]), ('9', '10'))
    """
    unified = unify_spellings(labels)
    missing = [row for row, label in enumerate(unified.tolist()) if label is None or label != label]  # NaN
    if missing:
        raise UserError(f"{len(missing)} of the labels are missing, the first in row {missing[0]}.")
    values, indices = np.unique(unified, return_inverse=True)
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values.tolist()]
    try:
        order = np.argsort([float(name) for name in names], kind="stable")
    except ValueError:
        order = np.arange(len(names))
    return np.argsort(order)[indices], tuple(names[i] for i in order)
