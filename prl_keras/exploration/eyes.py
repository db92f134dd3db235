"""What can be wrong with a learner's two eyes or ears."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prl_keras.core.errors import UserError, check_number
from prl_keras.tasks.active import ActiveTask

__all__ = ["Eyes"]


@dataclass(frozen=True)
class Eyes:
    """The state of both eyes, or ears. By default they are healthy. The second is the latter half of the channels.

    Attributes:
        squint: The amount, such as pixels, at which the offset is held whatever the agent does; or None.
        blur: The standard deviation in pixels of a Gaussian blur of the second eye.
        closed: Whether the second eye sees nothing.

    Example:
        >>> Eyes(closed=True).see(np.ones((1, 1, 1, 2))).ravel().tolist()
        [1.0, 0.0]
    """

    squint: float | None = None
    blur: float = 0.0
    closed: bool = False

    def check(self, task: ActiveTask) -> None:
        """Refuse a state that the `task` can't show.

        Raises:
            UserError: If the squint is none of its offsets, or it has no second eye to blur or close.
        """
        check_number("blur", self.blur, 0, 512)
        if self.squint is not None and not np.isclose(task.offsets * task.unit, self.squint).any():
            raise UserError(
                f"squint must be a multiple of {task.unit:g} within ±{task.limit * task.unit:g} {task.unit_name}. "
                f"Received: squint={self.squint!r}."
            )
        if (self.blur or self.closed) and (len(task.shape) != 3 or task.shape[2] % 2):
            raise UserError(f"blur and closed need inputs with channels for two eyes. These have shape {task.shape}.")

    def hold(self, offsets: np.ndarray, task: ActiveTask) -> np.ndarray:
        """Return where the eyes stand in a `task` if they try to reach these `offsets`."""
        return offsets if self.squint is None else np.full_like(offsets, round(self.squint / task.unit))

    def see(self, views: np.ndarray) -> np.ndarray:
        """Return a batch of `views` as these eyes give them."""
        if not (self.blur or self.closed):
            return views
        first, second = np.split(views, 2, axis=-1)
        second = 0 * second if self.closed else ndimage.gaussian_filter(second, self.blur, axes=(1, 2))
        return np.concatenate([first, second], axis=-1)
