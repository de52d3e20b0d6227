"""The bonus as an SB3 callback."""

from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from explore_plugins.adapter import BonusLike, check_settings, checked_extrinsic_weight, explorer_for
from explore_plugins.explorer import Explorer
from explore_plugins.replayed import stored_transitions
from explore_plugins.transitions import Transitions

from .companions import log_bonus
from .recorder import LearnerRecorder, RecordingCallback
from .replay import EarnedBonuses, ShapedRewards


class BonusCallback(RecordingCallback):
    """Adds a bonus to what an algorithm learns from, and leaves the env and its rewards alone.

    On-policy, a rollout is scored at its end and the advantages are corrected. Off-policy, a transition
    is scored each time it is replayed. Under ``VecNormalize`` the bonus sees raw observations, and is
    added to the normalised reward.

    >>> from stable_baselines3 import A2C
    >>> callback = BonusCallback("vime", weight=0.1)
    >>> _ = A2C("MlpPolicy", "MountainCar-v0", seed=0).learn(100, callback=callback)
    >>> callback.explorer.steps
    100

    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param extrinsic_weight: the factor on the task's own reward
    :param keywords: passed to ``Explorer``, which is built when training starts
    """

    _SETTINGS = ("extrinsic_weight", "_bonus", "_keywords")
    _shaped: ShapedRewards | None

    def __init__(self, bonus: BonusLike = "vime", *, extrinsic_weight: float = 1.0, **keywords: Any) -> None:
        super().__init__()
        check_settings(bonus, keywords)
        self.extrinsic_weight = checked_extrinsic_weight(extrinsic_weight)
        self._bonus, self._keywords = bonus, keywords
        self._detach()

    @property
    def explorer(self) -> Explorer:
        if not isinstance(self._bonus, Explorer):
            raise AttributeError("the explorer is built when learn() starts with this among its callbacks")
        return self._bonus

    def _init_callback(self) -> None:
        _require_support(self.model)
        observation_space = LearnerRecorder.observation_space(self.model)
        self._bonus = explorer_for(self._bonus, observation_space, self.model.action_space, self._keywords)
        self._keywords = {}
        self.explorer._adopt(self.model.seed, self.model.device)

    def _on_training_start(self) -> None:
        self._recorder.start(self.model, self.locals)
        self._shaped = None

    def _on_rollout_start(self) -> None:
        self._recorder.clear()
        self._learner_rewards.clear()
        self._unshape()

    def _on_step(self) -> bool:
        if self.extrinsic_weight != 1:
            self._learner_rewards.append(self.locals["rewards"].copy())
        if not self._recorder.record(self.locals):
            self.explorer.observe(self._recorder.take())  # raises, before the policy can choke on it
            raise ValueError(f"an observation is NaN or infinite at step {self.num_timesteps}, outside obs_keys")
        return True

    def _on_rollout_end(self) -> None:
        transitions, bonuses = self._observe()
        if isinstance(self.model, OnPolicyAlgorithm):
            if self.extrinsic_weight != 1:
                bonuses = bonuses + (self.extrinsic_weight - 1) * np.array(self._learner_rewards)
            _add_to_rollout(self.model, bonuses, transitions.terminated | transitions.truncated)
        else:
            buffer = self.model.replay_buffer  # type: ignore[attr-defined]
            if self.explorer.episodic:
                self._earned.store(buffer, bonuses)
            self._shaped = ShapedRewards(buffer, self._shape)

    def _on_training_end(self) -> None:
        if len(self._recorder):  # another callback stopped the rollout, and SB3 dropped its last step
            _, bonuses = self._observe()
            if isinstance(self.model, OffPolicyAlgorithm) and self.explorer.episodic:
                self._earned.store(self.model.replay_buffer, bonuses[:-1])
        self._recorder.stop(self.model)
        self._unshape()

    def _observe(self) -> tuple[Transitions, np.ndarray]:
        transitions = self._recorder.take()
        transitions.reward = self.extrinsic_weight * transitions.reward
        bonuses = self.explorer.observe(transitions)
        log_bonus(self.logger, bonuses, self.explorer.metrics)
        return transitions, bonuses

    def _shape(self, rewards: np.ndarray, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        assert isinstance(self.model, OffPolicyAlgorithm)
        if self.explorer.episodic:
            bonuses = self._earned.bonuses[slots, envs]
        else:
            transitions = stored_transitions(self.model.replay_buffer, slots[:, None], envs[:, None])
            transitions.reward = self.extrinsic_weight * transitions.reward
            bonuses = self.explorer.bonus(transitions).ravel()
        if normalizer := self.model.get_vec_normalize_env():  # which the buffer will apply to the sum
            bonuses = normalizer.unnormalize_reward(bonuses)
        return (self.extrinsic_weight * rewards + bonuses).astype(rewards.dtype)

    def _unshape(self) -> None:
        model, shaped, self._shaped = self.model, self._shaped, None
        if isinstance(model, OffPolicyAlgorithm) and model.replay_buffer is not None:
            ShapedRewards.remove(model.replay_buffer)
            trained = model.num_timesteps > model.learning_starts and model.gradient_steps != 0
            if trained and shaped is not None and not shaped.was_read:
                raise ValueError(
                    f"{type(model.replay_buffer).__name__} did not read rewards[slots, envs], so the bonus "
                    "cannot reach the learner: use VecExplorationBonus instead"
                )

    def _detach(self) -> None:
        super()._detach()
        self._earned = EarnedBonuses()
        self._learner_rewards: list[np.ndarray] = []
        self._shaped = None


def _add_to_rollout(model: OnPolicyAlgorithm, extra: np.ndarray, done: np.ndarray) -> None:
    """GAE is linear in the reward, so the extra reward's own advantage can be added afterwards.

    Computing GAE afresh would need the last values, which RecurrentPPO and MaskablePPO do not pass on.
    """
    buffer = model.rollout_buffer
    carry = buffer.gamma * buffer.gae_lambda * ~done
    advantage = extra.astype(np.float64)
    for step in range(len(advantage) - 2, -1, -1):
        advantage[step] += carry[step] * advantage[step + 1]
    buffer.rewards += extra
    buffer.advantages += advantage
    buffer.returns = buffer.advantages + buffer.values


def _require_support(model: Any) -> None:
    if isinstance(model, OnPolicyAlgorithm):
        return
    if not isinstance(model, OffPolicyAlgorithm):
        raise TypeError(
            f"{type(model).__name__} shows callbacks no transitions: use ExplorationBonus(env, monitor=False)"
        )
    if isinstance(model.replay_buffer, HerReplayBuffer):
        raise ValueError("HerReplayBuffer recomputes rewards, which drops the bonus: use one or the other")
    if not isinstance(model.replay_buffer, ReplayBuffer):
        raise TypeError("BonusCallback needs a ReplayBuffer: wrap the env in VecExplorationBonus instead")
