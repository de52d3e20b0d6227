"""Alternating real episodes, model fitting, and training inside the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from explore_plugins.adapter import copied, require_same_spaces
from explore_plugins.options import Count, checked
from explore_plugins.transitions import Transitions, join_arrays

from .model_env import ModelVecEnv


class Round(NamedTuple):
    real_steps: int  # so far
    returns: list[float]  # of the real episodes that ended in this round
    metrics: dict[str, float]  # the model's


def learn_in_model(
    agent: BaseAlgorithm, env: gym.Env, real_steps: int, *, steps_per_round: int = 1_000, imagined_steps: int = 100_000
) -> list[Round]:
    """Train an agent whose env is a ``ModelVecEnv``, spending exactly ``real_steps`` in the real one.

    Each round plays the agent in ``env``, fits the model to all real data so far, and trains the agent for
    ``imagined_steps``. The agent's ``rollout/ep_rew_mean`` is that of the real episodes.
    """
    imagined: Any = agent.get_env()
    while isinstance(imagined, VecEnvWrapper):
        imagined = imagined.venv
    if not isinstance(imagined, ModelVecEnv):
        raise TypeError("the agent's env must be a ModelVecEnv, as in PPO('MlpPolicy', ModelVecEnv(model))")
    model = imagined.model
    require_same_spaces("model", model, env.observation_space, env.action_space)
    real_steps, steps_per_round = (
        checked("real_steps", Count, real_steps),
        checked("steps_per_round", Count, steps_per_round),
    )
    checked("imagined_steps", Count, imagined_steps)

    experience, rounds = _play(agent, env), []
    for done in range(0, real_steps, steps_per_round):
        rows, episodes = zip(*(next(experience) for _ in range(min(steps_per_round, real_steps - done))), strict=True)
        metrics = model.update(Transitions(*join_arrays(np.array, rows))[:, None], model.dynamics.fit_steps)
        ended = [episode for episode in episodes if episode]
        agent.learn(imagined_steps, _Report(ended, metrics, done + len(rows)), reset_num_timesteps=False)
        rounds.append(Round(done + len(rows), [episode["r"] for episode in ended], metrics))
    return rounds


def _play(agent: BaseAlgorithm, env: gym.Env) -> Iterator[tuple[tuple[Any, ...], dict[str, float] | None]]:
    """Real steps without end, each with its episode's summary if it was the last."""
    normalizer, seed = agent.get_vec_normalize_env(), agent.seed
    while True:
        obs, _ = env.reset(seed=seed)
        seed, state, total, length, over = None, None, 0.0, 0, False
        while not over:
            obs = copied(obs)
            action, state = agent.predict(normalizer.normalize_obs(obs) if normalizer else obs, state)
            next_obs, reward, terminated, truncated, _ = env.step(action[()].copy())
            total, length, over = total + float(reward), length + 1, terminated or truncated
            yield (
                (obs, action, reward, copied(next_obs), terminated, truncated),
                {"r": total, "l": length} if over else None,
            )
            obs = next_obs


class _Report(BaseCallback):
    """Puts a round's real results into the agent's log."""

    def __init__(self, episodes: list[dict[str, float]], metrics: dict[str, float], real_steps: int) -> None:
        super().__init__()
        self.episodes, self.values = episodes, {**metrics, "real_steps": real_steps}

    def _on_training_start(self) -> None:
        self.model.ep_info_buffer.extend(self.episodes)  # type: ignore[union-attr]

    def _on_rollout_start(self) -> None:
        for name, value in self.values.items():
            self.logger.record(f"explore/{name}", value)

    def _on_step(self) -> bool:
        return True
