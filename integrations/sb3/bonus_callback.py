"""The bonus as an SB3 callback."""

from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from explore_plugins.adapter.explorers import BonusLike, check_keywords, checked_extrinsic_weight, explorer_for
from explore_plugins.adapter.shared_model import join_rollouts
from explore_plugins.data.pending import Scored
from explore_plugins.explorer import Explorer
from explore_plugins.transitions import Transitions

from .companions import log_bonus
from .internals.carried import CarriedBonuses
from .internals.learner_recorder import LearnerRecorder, RecordingCallback
from .internals.mixing import MixedBuffer
from .internals.replay import ShapedRewards, remove_proxies
from .internals.rollout import CorrectedRollout
from .internals.slots import SlotNotes, StateNotes
from .internals.steering import ActorSteering, takes_steering
from .rollout_callback import world_model_among

_HELD_BYTES = 8 * 2**20  # of observations, beyond which a rollout is scored as it goes


class BonusCallback(RecordingCallback):
    """Adds a bonus to what an algorithm learns from, and leaves the env and its rewards alone.

    On-policy, a rollout is scored at its end and the advantages are corrected, by default with a critic of
    the bonus's own. With SAC, TQC, CrossQ, TD3 and DDPG, ``"max-info"`` has a critic too, whose value the actor
    maximises beside the task's, and ``critic=True`` gives ``"auto"`` one. Otherwise a transition is scored each time
    it is replayed. Under ``VecNormalize`` the bonus sees raw observations, and is added to the normalised reward.

    The model carries the bonus: ``model.save`` holds it, and a later ``learn()`` with a callback of the same options
    goes on with it. An explorer that has already seen transitions keeps its own state.

    >>> from stable_baselines3 import A2C
    >>> callback = BonusCallback("auto")
    >>> _ = A2C("MlpPolicy", "MountainCar-v0", seed=0).learn(100, callback=callback)
    >>> callback.explorer.steps
    100

    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param extrinsic_weight: the factor on the task's own reward
    :param keywords: passed to ``Explorer``, which is built when training starts
    """

    _SETTINGS = ("extrinsic_weight", "_bonus", "_keywords")
    _shaped: ShapedRewards | None
    _notes: SlotNotes | None
    _steering: Any  # off-policy, the ActorSteering of the latest learn()

    def __init__(self, bonus: BonusLike = "auto", *, extrinsic_weight: float = 1.0, **keywords: Any) -> None:
        super().__init__()
        check_keywords(bonus, keywords)
        self.extrinsic_weight = checked_extrinsic_weight(extrinsic_weight)
        self._bonus = bonus
        self._keywords = keywords
        self._detach()

    @property
    def explorer(self) -> Explorer:
        if not isinstance(self._bonus, Explorer):
            raise AttributeError("the explorer is built when learn() starts with this among its callbacks")
        return self._bonus

    @explorer.setter
    def explorer(self, explorer: Explorer) -> None:
        self._bonus = explorer
        self._keywords = {}

    def _init_callback(self) -> None:
        _require_support(self.model)
        space = LearnerRecorder.observation_space(self.model)
        keywords = self._keywords
        if isinstance(self.model, OffPolicyAlgorithm) and not isinstance(self._bonus, Explorer):
            has_choice = keywords.get("obs_keys") is not None or keywords.get("state") is not None
            if isinstance(self.model.replay_buffer, HerReplayBuffer) and not has_choice:
                keywords = keywords | {"obs_keys": [key for key in space if key != "desired_goal"]}
        on_policy = isinstance(self.model, OnPolicyAlgorithm)
        takes_critic = on_policy or (takes_steering(self.model) and "critic_options" not in keywords)
        self.explorer = explorer_for(
            self._bonus, space, self.model.action_space, keywords, has_advantages=takes_critic, has_info=True
        )
        if not on_policy:
            self.explorer.expect_replay()
        self.explorer.adopt(self.model.seed, self.model.device)
        CarriedBonuses.of(self.model).join(self.explorer, self._recorder)

    def _on_training_start(self) -> None:
        CarriedBonuses.of(self.model).start()
        self._recorder.start(self.model, self.locals, self.explorer)
        self._shaped = None
        is_new_run = self.locals["reset_num_timesteps"]
        end = self.model._total_timesteps
        self.explorer.weighting.budget.begin_call(self.model.num_timesteps, end, self.explorer.steps, is_new_run)
        if isinstance(self.model, OnPolicyAlgorithm):
            self.explorer.rollout_size = self.model.n_steps * self.model.n_envs
        else:
            self._steering = ActorSteering(self.model, self.explorer)
        join_rollouts(self.explorer, world_model_among(self.locals["callback"]))

    def _on_rollout_start(self) -> None:
        self._recorder.clear()
        self._learner_rewards.clear()
        self._learner_dones.clear()
        self._restore_buffer()
        self._scored.clear()

    def _on_step(self) -> bool:
        self._learner_rewards.append(self.locals["rewards"].copy())
        if not self._recorder.record(self.locals):  # so raise, before the policy can choke on it
            self.explorer.check(self._recorder.latest(), ahead=len(self._recorder) - 1)
        if isinstance(self.model, OnPolicyAlgorithm):
            self._learner_dones.append(self.locals["dones"] != 0)
            if self._recorder.nbytes > _HELD_BYTES:
                self._scored.append(self._observe().without_observations())  # which the algorithm holds already
        return True

    def _on_rollout_end(self) -> None:
        if isinstance(self.model, OnPolicyAlgorithm):
            if len(self._recorder):
                self._scored.append(self._observe().without_observations())
            rollout = Scored.concatenate(self._scored)
            self._correct_rollout(self.model.rollout_buffer, rollout)
            bonuses = rollout.bonuses
        else:
            self._steering.follow_explorer()
            bonuses = self._observe_for_replay()
            self._steering.prepare(self._slot_notes(), self._learner_rewards)
            self._shaped = ShapedRewards.add_to(self._slot_notes().buffer, self)
        log_bonus(self.logger, bonuses, self.explorer)

    def _on_training_end(self) -> None:
        if len(self._recorder):  # another callback stopped the rollout, and SB3 dropped its last step
            rollout = self._observe()
            if isinstance(self.model, OffPolicyAlgorithm) and len(rollout.bonuses) > 1:
                self._note_slots(rollout, len(rollout.bonuses) - 1)
        self._recorder.stop(self.model)
        if isinstance(self.model, OffPolicyAlgorithm):
            self._steering.detach()
        join_rollouts(self.explorer, None)
        self.explorer.weighting.budget.lapse(self.explorer.steps)
        self._restore_buffer()

    def _take_steps(self) -> Transitions:
        transitions = self._recorder.take()
        transitions.reward = self.extrinsic_weight * transitions.reward
        return transitions

    def _observe(self) -> Scored:
        return self.explorer.observe_scored(self._take_steps())

    def _observe_for_replay(self) -> np.ndarray:
        """Returns the bonuses to log."""
        explorer = self.explorer
        notes = self._slot_notes()
        scores_afresh = notes.is_stock and not (explorer.episodic or explorer.scorer.bonus.has_memory)
        if scores_afresh and explorer.weighting.weight.is_adaptive and not explorer.frozen:
            # Only the next update needs these steps' scores, and it sets them against the rewards by itself.
            notes.add_unscored(explorer.observe_unpaid(self._take_steps()).batch.given)
            explorer.diagnostics.adapter_reports = self._steering.is_in_charge
            return np.array([explorer.metrics.get("bonus_mean", 0.0)])
        rollout = self._observe()
        self._note_slots(rollout, len(rollout.bonuses))
        task = self.extrinsic_weight * np.array(self._learner_rewards)
        explorer.diagnostics.note_signal(task, self._in_learners_units(rollout.bonuses))
        return rollout.bonuses

    def _correct_rollout(self, buffer: RolloutBuffer, scored: Scored) -> None:
        rollout = CorrectedRollout.of(buffer)
        done = np.array(self._learner_dones)  # which may end a life, and no episode
        if self.extrinsic_weight != 1:
            rollout.weigh_task(buffer, self.extrinsic_weight, np.array(self._learner_rewards), done)
        if self.explorer.has_critic:
            rollout.add_advantages(buffer, *self.explorer.advantages(scored, rollout.task, buffer.gae_lambda))
        else:
            bonus = rollout.add_rewards(buffer, self._in_learners_units(scored.bonuses), done)
            self.explorer.diagnostics.note_signal(rollout.task, bonus)

    def _in_learners_units(self, bonuses: np.ndarray) -> np.ndarray:
        """A weight that was set against the task's rewards is normalised, and clipped, as they are."""
        reward_size = self.explorer.weighting.weight.reward_size
        normalizer = self.model.get_vec_normalize_env()
        if not (normalizer and reward_size):
            return bonuses
        return bonuses * float(normalizer.normalize_reward(np.array(reward_size)) / reward_size)

    def _slot_notes(self) -> SlotNotes:
        buffer = MixedBuffer.real_buffer(self.model)  # type: ignore[arg-type]
        if self._notes is None or self._notes.buffer is not buffer:
            notes = StateNotes if self.explorer.settings.state else SlotNotes
            name = CarriedBonuses.of(self.model).name_of(self.explorer)
            self._notes = notes(buffer, self.explorer.observation_space, name)
        return self._notes

    def _note_slots(self, rollout: Scored, steps: int) -> None:
        earned = np.stack([rollout.normalized, rollout.bonuses], -1)
        self._slot_notes().add(rollout.batch.raw[:steps], earned[:steps])

    def _replayed_bonuses(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        notes = self._notes
        assert notes is not None
        weight = self.explorer.weighting.weight
        if self._steering.is_in_charge or self.explorer.weighting.rests(self.explorer.steps):
            return np.zeros(len(slots))
        if notes.readable and not self.explorer.episodic:
            return self._fresh_bonuses(notes.transitions(slots, envs))
        bonuses, current = notes.earned(slots, envs, weighted=not weight.is_adaptive)
        if weight.is_adaptive:  # which weighs them again, as of now
            rewards = self.extrinsic_weight * np.asarray(notes.buffer.rewards)[slots, envs]
            bonuses = weight.value * weight.shape(bonuses, rewards, notes.terminated(slots, envs))
        return self._in_buffers_units(bonuses * current)

    def _fresh_bonuses(self, transitions: Transitions) -> np.ndarray:
        if self._steering.is_in_charge:
            return np.zeros(transitions.reward.size)
        if self.extrinsic_weight != 1:
            transitions = replace(transitions, reward=self.extrinsic_weight * transitions.reward)
        return self._in_buffers_units(self.explorer.bonus(transitions).ravel())

    def _in_buffers_units(self, bonuses: np.ndarray) -> np.ndarray:
        bonuses = self._in_learners_units(bonuses)
        normalizer = self.model.get_vec_normalize_env()  # which the buffer will apply to the sum
        return normalizer.unnormalize_reward(bonuses) if normalizer else bonuses

    def _restore_buffer(self) -> None:
        model = self.model
        shaped = self._shaped
        self._shaped = None
        if isinstance(model, OnPolicyAlgorithm):
            CorrectedRollout.forget(model.rollout_buffer)
        elif isinstance(model, OffPolicyAlgorithm) and model.replay_buffer is not None:
            remove_proxies(model.replay_buffer)
            trained = model.num_timesteps > model.learning_starts and model.gradient_steps != 0
            if trained and shaped is not None and shaped.was_bypassed:
                raise ValueError(
                    f"{type(model.replay_buffer).__name__} did not read rewards[slots, envs], so the bonus "
                    "cannot reach the learner: use VecExplorationBonus instead"
                )

    def _detach(self) -> None:
        super()._detach()
        self._learner_rewards: list[np.ndarray] = []
        self._learner_dones: list[np.ndarray] = []
        self._scored: list[Scored] = []  # the parts of the rollout under way
        self._notes = None
        self._steering = None
        self._shaped = None


def _require_support(model: Any) -> None:
    if isinstance(model, OnPolicyAlgorithm):
        return
    if not isinstance(model, OffPolicyAlgorithm):
        raise TypeError(
            f"{type(model).__name__} shows callbacks no transitions: use ExplorationBonus(env, monitor=False)"
        )
    if not isinstance(MixedBuffer.real_buffer(model), ReplayBuffer):
        raise TypeError("BonusCallback needs a ReplayBuffer: wrap the env in VecExplorationBonus instead")
