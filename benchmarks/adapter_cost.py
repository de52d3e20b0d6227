"""What does each bonus cost through each adapter, by the number of envs and the kind of observation?

The envs only replay a few observations, so the time is the adapter's and the bonus's. BONUSES, ADAPTERS, SPACES and
ENVS in the environment choose the cases, with commas between names. With 4,096 envs, each takes 5 seconds or more.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from common import cpu_seconds, main
from costs import report
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from records import chosen
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import VecEnv

from explore_plugins import available
from explore_plugins.integrations.sb3 import BonusCallback, VecExplorationBonus
from explore_plugins.wrappers import ExplorationBonus, VectorExplorationBonus

SPACES = {
    "vectors": spaces.Box(-1, 1, (48,)),
    "grids": spaces.Box(0, 1, (10, 10, 4), bool),
    "images": spaces.Box(0, 255, (1, 36, 36), np.uint8),
}
ACTIONS = spaces.Discrete(4)
BONUSES = [name for name in available("bonus") if name != "gp-gain"]  # which is for a few features
EPISODE = 200  # steps
Turn = Callable[[], float]  # one update's worth of steps, and their CPU seconds


class Screens:
    """Random observations, with the envs' episodes staggered."""

    def __init__(self, space: gym.Space, envs: int) -> None:
        self.rng = np.random.default_rng(0)
        values = self.rng.random((256, *space.shape))
        self.screens = (values < 0.05 if space.dtype.kind == "b" else values * space.high).astype(space.dtype)
        self.clocks = np.arange(envs)

    def observations(self) -> np.ndarray:
        return self.screens[self.rng.integers(len(self.screens), size=len(self.clocks))]

    def step(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self.clocks += 1
        return self.observations(), np.zeros(len(self.clocks), np.float32), self.clocks % EPISODE == 0


class OneEnv(gym.Env):
    action_space = ACTIONS

    def __init__(self, space: gym.Space) -> None:
        self.observation_space = space
        self.screens = Screens(space, 1)

    def reset(self, **_: Any) -> tuple[Any, dict]:
        return self.screens.observations()[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        obs, _, ended = self.screens.step()
        return obs[0], 0.0, False, bool(ended[0]), {}


class GymnasiumEnvs(VectorEnv):
    def __init__(self, space: gym.Space, envs: int) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = envs
        self.single_observation_space, self.single_action_space = space, ACTIONS
        self.observation_space, self.action_space = batch_space(space, envs), batch_space(ACTIONS, envs)
        self.screens = Screens(space, envs)

    def reset(self, **_: Any) -> tuple[Any, dict]:
        return self.screens.observations(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict]:
        obs, rewards, ended = self.screens.step()
        return obs, rewards, np.zeros_like(ended), ended, {}


class SB3Envs(VecEnv):
    def __init__(self, space: gym.Space, envs: int) -> None:
        super().__init__(envs, space, ACTIONS)
        self.screens = Screens(space, envs)

    def reset(self) -> Any:
        return self.screens.observations()

    def step_wait(self) -> Any:
        obs, rewards, ended = self.screens.step()
        infos: list[dict] = [{}] * self.num_envs
        for env in np.flatnonzero(ended):
            infos[env] = {"terminal_observation": self.screens.screens[0], "TimeLimit.truncated": True}
        return obs, rewards, ended, infos

    def get_attr(self, *_: Any) -> list[None]:
        return [None] * self.num_envs

    def _nothing(self, *_: Any) -> None:
        pass

    step_async = close = set_attr = env_method = _nothing
    env_is_wrapped = get_attr


class TimedCallback(BonusCallback):
    seconds = 0.0

    def _on_step(self) -> bool:
        self.seconds += cpu_seconds(super()._on_step)
        return True

    def _on_rollout_end(self) -> None:
        self.seconds += cpu_seconds(super()._on_rollout_end)


def through_callback(bonus: str, space: gym.Space, envs: int, steps: int) -> Turn:
    model = A2C("MlpPolicy", SB3Envs(space, envs), n_steps=steps, seed=0, device="cpu", policy_kwargs={"net_arch": []})
    model.train = lambda: None
    callback = TimedCallback(bonus)

    def turn() -> float:
        callback.seconds = 0.0
        model.learn(steps * envs, callback, reset_num_timesteps=False)
        return callback.seconds

    return turn


def through_env_wrapper(bonus: str, space: gym.Space, envs: int, steps: int) -> Turn:
    env = ExplorationBonus(OneEnv(space), bonus, seed=0, monitor=False)
    env.reset()
    actions = np.random.default_rng(0).integers(ACTIONS.n, size=steps)

    def play() -> None:
        for action in actions:
            if env.step(action)[3]:
                env.reset()

    return partial(cpu_seconds, play)


def through_vector_wrapper(bonus: str, space: gym.Space, envs: int, steps: int) -> Turn:
    return _stepping(VectorExplorationBonus(GymnasiumEnvs(space, envs), bonus, seed=0), steps)


def through_vec_wrapper(bonus: str, space: gym.Space, envs: int, steps: int) -> Turn:
    return _stepping(VecExplorationBonus(SB3Envs(space, envs), bonus, seed=0, monitor=False), steps)


def _stepping(wrapped: Any, steps: int) -> Turn:
    wrapped.reset()
    actions = np.random.default_rng(0).integers(ACTIONS.n, size=(steps, wrapped.num_envs))
    return partial(cpu_seconds, lambda: [wrapped.step(action)[1] for action in actions])


ADAPTERS = {
    "BonusCallback": through_callback,
    "ExplorationBonus": through_env_wrapper,
    "VectorExplorationBonus": through_vector_wrapper,
    "VecExplorationBonus": through_vec_wrapper,
}


def each_bonus() -> None:
    """µs a transition, from one update to the next, once the bonus is on"""
    counts = map(int, chosen("ENVS", ["1", "16", "4096"]))
    cases = counts, chosen("SPACES", SPACES), chosen("ADAPTERS", ADAPTERS), chosen("BONUSES", BONUSES)
    for envs, space, adapter, bonus in product(*cases):
        if adapter == "ExplorationBonus" and envs > 1:
            continue
        steps = max(32, 512 // envs)
        turn = ADAPTERS[adapter](bonus, SPACES[space], envs, steps)
        for _ in range(3 if envs <= 16 else 1):  # with more envs, the first turn has several updates
            turn()
        report("adapters", f"{bonus} {adapter} {space} {envs}", {"steps": steps}, us=turn() / (steps * envs) * 1e6)


if __name__ == "__main__":
    main(each_bonus)
