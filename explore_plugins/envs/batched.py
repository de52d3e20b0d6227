"""Tasks that step many copies at once, and their two faces: a Gymnasium env and a vector env."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from ..options import Count, checked


class Copies:
    """n copies of a task, whose values are arrays with a row for each."""

    observation_space: gym.spaces.Box
    action_space: gym.spaces.Box

    def __init__(self, n: int) -> None:
        raise NotImplementedError

    def reset(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Given actions within their bounds, return the rewards and which copies terminated."""
        raise NotImplementedError

    def observations(self) -> np.ndarray:
        raise NotImplementedError

    def infos(self) -> dict[str, np.ndarray]:
        raise NotImplementedError


class OneCopy(gym.Env):
    task: ClassVar[type[Copies]]

    def __init__(self) -> None:
        self.copies = self.task(1)
        self.observation_space = self.copies.observation_space
        self.action_space = self.copies.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.copies.reset(np.arange(1), self.np_random)
        return self.copies.observations()[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        rewards, terminated = self.copies.step(_limited(self.copies, action, 1))
        info = {key: values[0] for key, values in self.copies.infos().items()}
        return self.copies.observations()[0], float(rewards[0]), bool(terminated[0]), False, info


class ManyCopies(gym.vector.VectorEnv):
    """What ``gym.make_vec`` builds. A copy whose episode ends is reset at the next step, or in the same one."""

    task: ClassVar[type[Copies]]

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int = 500,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode(autoreset_mode)}
        if self.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            raise ValueError("this vector env resets by itself: for resets of your own, pass vectorization_mode='sync'")
        self.num_envs = checked("num_envs", Count, num_envs)
        self.max_episode_steps = max_episode_steps
        self.copies = self.task(num_envs)
        self.single_observation_space = self.copies.observation_space
        self.single_action_space = self.copies.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.ages = np.zeros(num_envs, int)
        self.ended = np.zeros(num_envs, bool)  # and not yet reset

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.ended[:] = True
        self._restart_ended()
        return self.copies.observations(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rewards, terminated = self.copies.step(_limited(self.copies, actions, self.num_envs))
        self.ages += 1
        stepped = ~self.ended
        self._restart_ended()
        rewards = rewards * stepped
        terminated = terminated & stepped
        truncated = self.ages >= self.max_episode_steps
        self.ended = terminated | truncated
        obs = self.copies.observations()
        infos = _where(self.copies.infos(), stepped)
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP and self.ended.any():
            final = {"final_obs": obs, "final_info": _where(self.copies.infos(), self.ended)}
            infos = _where(self.copies.infos(), ~self.ended) | _where(final, self.ended)
            self._restart_ended()
            obs = self.copies.observations()
        return obs, rewards, terminated, truncated, infos

    def _restart_ended(self) -> None:
        if self.ended.any():
            self.copies.reset(np.flatnonzero(self.ended), self.np_random)
            self.ages[self.ended] = 0
            self.ended = np.zeros(self.num_envs, bool)


def _limited(copies: Copies, actions: np.ndarray, n: int) -> np.ndarray:
    space = copies.action_space
    return np.reshape(actions, (n, *space.shape)).clip(space.low, space.high).astype(float)


def _where(infos: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    """Gymnasium says under ``_key`` which envs have a value for ``key``."""
    return infos | {f"_{key}": rows.copy() for key in infos}
