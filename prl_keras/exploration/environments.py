"""An active task behind Gymnasium's interface, for our agent and for those of other libraries."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, vector

from prl_keras.core.errors import UserError, check_choice, check_number
from prl_keras.exploration.eyes import Eyes
from prl_keras.tasks.active import ActiveTask

__all__ = ["Environment", "Environments"]

Info = dict[str, Any]


class Environments(vector.VectorEnv):
    """A batch of episodes that run in step. Each draws a stimulus and an offset, and is truncated after its moves.

    An observation is the stimulus at its offset, and an action is an index into the task's `moves`. The info has the
    true `offset`, which is for measuring an agent and not for training it. The step after an episode's last starts the
    next, as is Gymnasium's default.

    Args:
        task: Gives the stimuli and the moves.
        count: The episodes in a batch.
        priority: A function from a batch of observations to a score for each. The reward is the score after a move
            minus that before. Without one it is zero, since the world gives none.
        eyes: What is wrong with the eyes, if anything. It can be assigned at any time.
        split: "train" or "test".

    Attributes:
        rows: (count,), the position of each episode's stimulus in the split.
        offsets: (count,), each one's offset.
        moves_made: In the present episodes.

    Raises:
        UserError: If the task is no `ActiveTask`, or can't show the eyes.

    Example:
        >>> import prl_keras as prl
        >>> environments = Environments(prl.tasks.vergence(), count=3)
        >>> views, info = environments.reset(seed=0)
        >>> views.shape, info["offset"].tolist(), environments.step([4, 4, 4])[-1]["offset"].tolist()
        ((3, 28, 28, 2), [-4, -3, -8], [-3, -2, -7])
    """

    metadata = {"autoreset_mode": vector.AutoresetMode.NEXT_STEP, "render_modes": []}

    def __init__(
        self,
        task: ActiveTask,
        count: int = 50,
        priority: Callable[[np.ndarray], Any] | None = None,
        eyes: Eyes | None = None,
        split: str = "train",
    ) -> None:
        if not isinstance(task, ActiveTask):
            raise UserError(f"An environment needs an ActiveTask, such as prl.tasks.vergence(). Received: {task!r}.")
        check_number("count", count, 1, whole=True)
        check_choice("split", split, ("train", "test"))
        self.task, self.num_envs, self.priority, self.split = task, count, priority, getattr(task.source, split)
        self.single_observation_space = spaces.Box(*task.bounds, task.shape, np.float32)
        self.single_action_space = spaces.Discrete(len(task.moves))
        self.observation_space = vector.utils.batch_space(self.single_observation_space, count)
        self.action_space = vector.utils.batch_space(self.single_action_space, count)
        self.rows = self.offsets = np.zeros(0, int)
        self.moves_made = 0
        self.eyes = eyes or Eyes()

    @property
    def eyes(self) -> Eyes:
        """What is wrong with the eyes."""
        return self._eyes

    @eyes.setter
    def eyes(self, eyes: Eyes) -> None:
        eyes.check(self.task)
        self._eyes = eyes
        self.place(self.rows, self.offsets, self.moves_made)

    def place(self, rows: np.ndarray, offsets: np.ndarray, moves_made: int = 0) -> None:
        """Put the episodes on these `rows` and `offsets`, as after so many `moves_made`."""
        self.rows, self.offsets, self.moves_made = rows, self.eyes.hold(offsets, self.task), moves_made
        self._views: np.ndarray | None = None

    @property
    def views(self) -> np.ndarray:
        """The present observations."""
        if not len(self.rows):
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if self._views is None:
            self._views = self.eyes.see(self.task.view(self.split, self.rows, self.offsets))
        return self._views

    def _observation(self) -> tuple[np.ndarray, Info]:
        """Copies, since a caller may write into them."""
        return self.views.copy(), {"offset": self.offsets.copy(), "_offset": np.ones(self.num_envs, bool)}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:  # type: ignore[override]
        """Start new episodes, and return their observations and info. `seed` fixes all later draws."""
        super().reset(seed=seed, options=options)
        rows = self.np_random.integers(len(self.split), size=self.num_envs)
        self.place(rows, self.np_random.choice(self.task.offsets, self.num_envs))
        return self._observation()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Take one of `actions` in each episode, and return observations, rewards, terminations, truncations and info.

        Raises:
            UserError: If they aren't one index of a move for each.
        """
        before, actions = self.views, np.asarray(actions)
        rewards, terminated = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        if self.moves_made == self.task.episode:
            views, info = self.reset()
            return views, rewards, terminated, terminated.copy(), info
        if actions.dtype.kind not in "iu" or not self.action_space.contains(actions.astype(int)):
            last = len(self.task.moves) - 1
            raise UserError(f"Give {self.num_envs} actions, each from 0 to {last}. Received: {actions!r}.")
        self.place(self.rows, self.task.moved(self.offsets, actions), self.moves_made + 1)
        if self.priority is not None:
            scores = np.asarray(self.priority(np.concatenate([before, self.views])), float).reshape(2, self.num_envs)
            np.subtract(scores[1], scores[0], out=rewards, where=np.isfinite(scores).all(0))
        views, info = self._observation()
        return views, rewards, terminated, np.full(self.num_envs, self.moves_made == self.task.episode), info


class Environment(gymnasium.Env):
    """One episode at a time, for libraries that take no batch. `task` and `options` are as for `Environments`.

    Attributes:
        batch: The batch of one behind it, whose `eyes` can be assigned.
    """

    def __init__(self, task: ActiveTask, **options: Any) -> None:
        self.batch = Environments(task, 1, **options)
        self.observation_space, self.action_space = self.batch.single_observation_space, self.batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Start an episode, and return its observation and info. `seed` fixes all later draws."""
        super().reset(seed=seed, options=options)
        self.batch.np_random = self.np_random
        views, info = self.batch.reset()
        return views[0], {"offset": int(info["offset"][0])}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Take an `action`, and return the observation, reward, termination, truncation and info."""
        views, rewards, _, truncated, info = self.batch.step(np.reshape(action, 1))
        return views[0], float(rewards[0]), False, bool(truncated[0]), {"offset": int(info["offset"][0])}
