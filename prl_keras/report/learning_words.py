"""What reports and the command line say of a run that hasn't learned."""

from prl_keras.storage.results import Learning

_YARDSTICKS = {
    "constant": "the constant model, which always answers with the mean training input",
    "untrained": "its untrained self",
}
_REMEDIES = {
    "steps": "Train it for more steps.",
    "stimuli": "It needs more stimuli, and more steps won't help. Raise it on a diet, with yours as test_data.",
    "both": "Train it for more steps. With so few stimuli, it will probably need more stimuli too.",
    "settings": "It has had enough steps and enough stimuli, so check the model and the learning rate.",
}


def yardstick_words(yardstick: str) -> str:
    """Return what a run was held against."""
    return _YARDSTICKS[yardstick]


def remedy_words(remedy: str | None) -> str:
    """Return what to do for a run that hasn't learned."""
    return _REMEDIES[remedy or "settings"]


def learning_finding(learning: Learning) -> list[str]:
    """Return whether one run has learned, and if not, the evidence and the remedy."""
    than = f"that of {yardstick_words(learning.yardstick)}"
    if learning.gain is None:
        evidence = f"No error can be lower than {than}, since the held-out stimuli are all the same."
    else:
        side = "below" if learning.gain >= 0 else "above"
        evidence = f"At its best level, its error on held-out stimuli is {abs(learning.gain):.0%} {side} {than}."
    if learning.learned:
        return [f"It has learned. {evidence}"]
    return [
        "This run has not learned, so it has no preference to report.",
        f"{evidence} It would have to be 10% below. {remedy_words(learning.remedy)}",
    ]
