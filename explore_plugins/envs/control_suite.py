"""dm_control's tasks, as papers on exploration run them."""

from typing import Any

import gymnasium as gym
import numpy as np

from ..options import NonNegative, SmallCount, checked


def control_suite(
    task: str = "cartpole-swingup_sparse",
    action_repeat: int = 2,
    action_cost: float = 0.0,
    render_mode: str | None = None,
) -> gym.Env:
    """A task of dm_control's suite, through Shimmy, with its observation as one vector.

    :param task: its domain and its name, with a hyphen between them
    :param action_repeat: the simulator's steps for each action. Their rewards add up
    :param action_cost: a factor on the action's norm, which is taken from the reward of each of those steps
    :param render_mode: as for Shimmy's env
    """
    action_repeat = checked("action_repeat", SmallCount, action_repeat)
    action_cost = checked("action_cost", NonNegative, action_cost)
    env = gym.make(f"shimmy:dm_control/{task}-v0", render_mode=render_mode, disable_env_checker=True)
    return gym.wrappers.FlattenObservation(_Repeated(env, action_repeat, action_cost))


class _Repeated(gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env, repeat: int, cost: float) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, repeat=repeat, cost=cost)
        super().__init__(env)
        self.repeat = repeat
        self.cost = cost

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        cost = self.cost * float(np.linalg.norm(action))
        total = 0.0
        for _ in range(self.repeat):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward) - cost
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info
