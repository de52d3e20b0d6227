"""Goals for hindsight replay, as an SB3 callback."""

from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback

from explore_plugins.goals.curriculum import Curriculum
from explore_plugins.options import Fraction, checked
from explore_plugins.plugins.seeding import hashed_seeds
from explore_plugins.trees import all_finite, arrays_in

from .internals.carried_state import CarriedState
from .internals.goal_values import GoalValues
from .internals.hindsight import (
    ACHIEVED,
    DESIRED,
    StoredEpisodes,
    are_reached,
    goal_rewards,
    require_goal_env,
    share_goal_statistics,
)
from .internals.steered_policy import Policy, SteeredPolicy

ATTRIBUTE = "explore_plugins_goals"  # of the model, which saves and loads all of its attributes
_LONGEST_WAIT = 10_000  # steps of one env. Beyond that, SB3 says that no episode has ended


class GoalCallback(BaseCallback):
    """Has an agent with hindsight replay pursue the rarest goals that it has achieved, until it reaches the task's.

    The choice of goals follows MEGA and OMEGA (Pitis et al. 2020). The agent returns to such a goal along the episode
    that achieved it, and explores from there at random. The env and the replay buffer keep the task's goals. The logged
    return and success are those of episodes that were given to the task by lot. The model carries the callback's state,
    into its file and its next ``learn()``.

    >>> from stable_baselines3 import DQN, HerReplayBuffer
    >>> from stable_baselines3.common.envs import BitFlippingEnv
    >>> model = DQN("MultiInputPolicy", BitFlippingEnv(8), replay_buffer_class=HerReplayBuffer, buffer_size=1000)
    >>> model.learn(100, callback=GoalCallback()).num_timesteps
    100

    :param task_share: the least share of episodes that are given to the task. It rises to their rate of success
    """

    model: Any

    def __init__(self, *, task_share: float = 0.2) -> None:
        super().__init__()
        self.task_share = checked("task_share", Fraction, task_share)
        if not self.task_share:
            raise ValueError("task_share cannot be 0, since no return would be logged")

    def __getstate__(self) -> dict[str, Any]:
        return {"task_share": self.task_share}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseCallback.__init__(self)
        vars(self).update(state)

    def _init_callback(self) -> None:
        model = self.model
        require_goal_env(self.training_env)
        if not isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer):
            raise TypeError(
                f"GoalCallback needs hindsight replay, and this {type(model).__name__} has none: give SAC, TQC, TD3, "
                "DDPG or DQN replay_buffer_class=HerReplayBuffer"
            )
        self._normalizer = model.get_vec_normalize_env()
        if self._normalizer:
            share_goal_statistics(self._normalizer)
        self._curriculum = Curriculum(model.action_space, self.task_share, hashed_seeds(model.seed)[0])
        earlier = getattr(model, ATTRIBUTE, None)
        if earlier is not None:
            self._curriculum.load_state_dict(_Carried.state_of(earlier))
        setattr(model, ATTRIBUTE, _Carried(self._curriculum))

    def _on_training_start(self) -> None:
        if getattr(self.model, ATTRIBUTE).curriculum is not self._curriculum:
            raise ValueError("a model takes one GoalCallback, and this one has two")
        self._obs = self._raw(self.model._last_obs)
        self._curriculum.start(self._obs[ACHIEVED], envs_were_reset=self.locals["reset_num_timesteps"])
        self._values = GoalValues(self.model)
        self._has_episode = False
        self._postponed_updates: int | None = None

    def _on_rollout_start(self) -> None:
        self._allow_updates()
        self._policy = SteeredPolicy(self.model, self._steer)

    def _steer(self, policy: Policy) -> np.ndarray:
        curriculum = self._curriculum
        experience = StoredEpisodes(self.model.replay_buffer, self.training_env)
        curriculum.plan(self._obs[ACHIEVED], self._obs[DESIRED], experience)
        if not curriculum.has_trips:
            return policy(self.model._last_obs)
        shown = self._obs | {DESIRED: curriculum.goals(self._obs[DESIRED])}
        if self._normalizer:
            shown = self._normalizer.normalize_obs(shown)
        return curriculum.actions(policy(shown))

    def _on_step(self) -> bool:
        curriculum = self._curriculum
        dones = self.locals["dones"]
        infos = self.locals["infos"]
        obs = self._raw(self.locals["new_obs"])
        rewards = self._normalizer.get_original_reward() if self._normalizer else self.locals["rewards"]
        self._require_finite(obs, rewards, infos)

        task_goals = self._obs[DESIRED]
        best_rewards = goal_rewards(self.training_env, task_goals, task_goals, infos)
        # A dense reward is never quite at its best, so the env's own word counts too.
        claims = np.array([bool(info.get("is_success") or info.get("success")) for info in infos])
        succeeded = (rewards.astype(np.float32) >= best_rewards) | claims
        self._values.note_step(best_rewards, ended_at_goal=dones & succeeded)

        reached = are_reached(self.training_env, obs[ACHIEVED], curriculum.goals(task_goals), infos)
        for env in curriculum.step(obs[ACHIEVED], reached, succeeded, dones):
            infos[env].pop("episode", None)
            infos[env].pop("is_success", None)
        self._obs = obs
        self._policy.expect(self.locals["new_obs"])
        return True

    def _on_rollout_end(self) -> None:
        self._stop_collecting()
        self._postpone_updates_until_an_episode()
        for name, value in self._curriculum.metrics().items():
            self.logger.record(f"explore/{name}", value)

    def _on_training_end(self) -> None:
        self._stop_collecting()
        self._allow_updates()

    def _raw(self, obs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self._normalizer.get_original_obs() if self._normalizer else obs

    def _stop_collecting(self) -> None:
        SteeredPolicy.remove(self.model)
        self._values.apply()

    def _postpone_updates_until_an_episode(self) -> None:
        """The buffer can sample only finished episodes, whatever ``learning_starts`` is."""
        buffer = self.model.replay_buffer
        self._has_episode = self._has_episode or bool(buffer.ep_length[: buffer.size()].any())
        if not (self._has_episode or buffer.full or buffer.pos > _LONGEST_WAIT):
            self._postponed_updates = self.model.gradient_steps
            self.model.gradient_steps = 0

    def _allow_updates(self) -> None:
        if self._postponed_updates is not None:
            self.model.gradient_steps = self._postponed_updates
            self._postponed_updates = None

    def _require_finite(self, obs: dict[str, np.ndarray], rewards: np.ndarray, infos: list[dict[str, Any]]) -> None:
        batches = [*obs.values(), rewards]
        finals = [info.get("terminal_observation") for info in infos]
        if all(all_finite(np.asarray(array)) for array in (*batches, *arrays_in(tuple(finals)))):
            return
        for env, final in enumerate(finals):
            arrays = [batch[env] for batch in batches] + arrays_in(final)
            if not all(np.isfinite(array).all() for array in arrays):
                raise ValueError(f"env {env} gave a NaN or infinite observation or reward at step {self.num_timesteps}")


class _Carried(CarriedState):
    __slots__ = ("curriculum",)

    source = "the goals in the model"
    kind = "goal curriculum"
    version = 1

    def __init__(self, curriculum: Curriculum) -> None:
        self.curriculum = curriculum

    def state_dict(self) -> dict[str, Any]:
        return self.curriculum.state_dict()
