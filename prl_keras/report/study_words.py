"""What a study's report calls its measures, methods and settings."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from prl_keras.report.style import method_name

#: The measures in a study's table of means, beside a learner's `other` numbers, and what the page calls them.
MAIN_MEASURES = {
    "final_error": "final error",
    "bias": "bias",
    "priority_bias": "bias by priority",
    "agreement": "agreement with people",
    "error_all": "error, all levels",
    "probe_accuracy_converged": "converged probe",
    "mir": "MIR",
    "disentangled_share": "share of disentangled samples",
}


def called(method: str) -> str:
    """Return a `method` as the subject of a sentence."""
    name = method_name(method)
    if name.isupper():
        return name
    return f"the method {name}" if name == method else f"the {name}"


def capitalised(text: str) -> str:
    """Return `text` as the start of a sentence."""
    return text[:1].upper() + text[1:]


def percent(share: float) -> str:
    """Return a `share` with as many digits as tell it from 100%.

    Example:
        >>> percent(0.95), percent(1 - 0.02 / 11)
        ('95%', '99.82%')
    """
    return f"{100 - float(f'{100 - 100 * share:.2g}'):.10g}%"


def joined(words: Sequence[str]) -> str:
    """Return `words` as a list in a sentence."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def in_words(value: Any) -> str:
    """Return a setting's `value`, or a label that holds it as JSON, without brackets and quotes.

    Example:
        >>> in_words('{"name": "TopK", "k": 25, "sizes": [1, 2]}')
        'TopK (k 25, sizes 1/2)'
    """
    if isinstance(value, str) and value[:1] in ("{", "[", '"'):
        try:
            value = json.loads(value)
        except ValueError:
            return value
    if isinstance(value, Mapping):
        name = value.get("python") or value.get("name")
        shown = {key: item for key, item in value.items() if key not in ("name", "python", "hash") and item is not None}
        arguments = ", ".join(f"{key} {in_words(item)}" for key, item in shown.items())
        return f"{name} ({arguments})" if name and arguments else str(name or arguments or "default")
    return "/".join(map(in_words, value)) if isinstance(value, list) else str(value)


def setting_name(labels: Mapping[str, Any], keys: Sequence[str]) -> str:
    """Return a setting by its `labels` under these `keys`."""
    return ", ".join(str(labels[key]) if key == "condition" else f"{key} = {in_words(labels[key])}" for key in keys)
