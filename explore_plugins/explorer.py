"""What every adapter holds: transitions in, bonuses out."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from .bonuses.assembly import EncoderLike
from .bonuses.base import Bonus
from .call_stack import warn_user
from .data.backlog import Backlog
from .data.batch import Batch, valid_rows
from .data.featurizer import with_flags_on_host
from .data.pending import Scored
from .data.spaces import picked
from .diagnostics.first_batch import warn_of_slips
from .encoders.base import Encoder
from .explorer_state import ExplorerState
from .normalizers.base import Normalizer
from .options import Fraction, Options, checked
from .plugins.context import inherited_device
from .plugins.recipe import other_keywords
from .scorer import masked
from .settings import Index, Settings, StateFunction, stored_keywords
from .storage import checkpoint, explorer_file
from .storage.files import MemoryFile, PathLike
from .storage.undo import all_or_nothing
from .torch_modes import in_default_modes
from .transitions import Transitions
from .trees import Array, device_of, to_device
from .weights.base import Experience
from .weights.weighting import Schedule, WeightLike, weight_recipe


class Explorer(ExplorerState):
    """Scores transitions with a bonus, normalises and weights the scores, and trains the bonus.

    The bonus and the normalizer advance once every ``update_every`` transitions, from earlier data
    only, so it does not matter how a stream is split into batches. Given tensors, it answers with a tensor on their
    device.

    :param bonus: a bonus's name or class
    :param observation_space: that of one env; required
    :param action_space: that of one env; required
    :param weight: ``"auto"``, which sizes the bonus by the task's own signal; a number; a function of the transitions
        seen; or another weight's name or class. None is ``"auto"``, unless the bonus has a ``default_weight``
    :param normalizer: a normalizer's name or class; by default the bonus's own choice
    :param encoder: what makes the bonus's features: an encoder's name or class, or a torch module;
        by default the bonus's own choice, or else the space's
    :param obs_keys: the parts of a Dict observation that count; by default all
    :param state: a function of one env's observation and ``info``, whose value the bonus sees in their place
    :param state_space: the space of those values
    :param update_every: transitions between updates. By default 512, and with over 16 envs up to 32 steps of each
    :param frozen: if true, ``observe`` pays bonuses and learns nothing; episodic memories still follow episodes
    :param seed: if None, the first adapter passes on the run's seed
    :param device: where the networks run; if None, the algorithm's device, or that of the first tensors
    :param off_policy: whether transitions will be replayed, which ``"auto"`` chooses by. Under SB3, the adapter sets it
    :param budget: the transitions of the whole run, so that the default weight can withdraw before its end. The
        callback knows that of a single ``learn()`` by itself
    :param critic: whether the callback gives the bonus a critic of its own; by default the weight's choice, and
        off-policy the bonus's
    :param map_features: the two features over which coverage is measured; by default the first two
    :param options: the bonus's options
    :param normalizer_options: the normalizer's options
    :param encoder_options: the encoder's options
    :param weight_options: the weight's options
    :param critic_options: the critic's options
    :param loose_options: shorthand for ``options``
    """

    frozen: bool
    """Whether it pays bonuses and learns nothing. It may be set at any time."""
    steps: int
    """The valid transitions that it has observed while not frozen."""
    metrics: dict[str, float]
    """The figures of the latest update."""

    def __init__(
        self,
        bonus: str | type[Bonus] = "auto",
        observation_space: gym.Space | None = None,
        action_space: gym.Space | None = None,
        *,
        weight: WeightLike | None = None,
        normalizer: str | type[Normalizer] | None = None,
        encoder: EncoderLike = "auto",
        obs_keys: str | Sequence[str] | None = None,
        state: StateFunction | None = None,
        state_space: gym.Space | None = None,
        update_every: int | None = None,
        frozen: bool = False,
        seed: int | None = None,
        device: str | torch.device | None = None,
        off_policy: bool = False,
        budget: int | None = None,
        critic: bool | None = None,
        map_features: Sequence[int] | None = None,
        options: Options = None,
        normalizer_options: Options = None,
        encoder_options: Options = None,
        weight_options: Options = None,
        critic_options: Options = None,
        **loose_options: Any,
    ) -> None:
        if observation_space is None or action_space is None:
            raise TypeError("Explorer needs an observation_space and an action_space, after the bonus or by name")
        with other_keywords(Explorer):
            settings = Settings.checked(locals())
        if state_space is None:
            state_space = picked(observation_space, settings.obs_keys)
        super().__init__(settings, state_space, action_space)

    @property
    def weight(self) -> float | Schedule:
        """The number or schedule that was given, or the number that a weight such as ``"auto"`` has reached.

        It may be set at any time, to anything that the keyword takes.
        """
        return self.weighting.shown(self.steps)

    @weight.setter
    def weight(self, weight: WeightLike) -> None:
        recipe = weight_recipe(weight)
        self._catch_up()
        self.weighting.set(recipe)

    @property
    def description(self) -> str:
        """The bonus's name, with its terms and encoders: what ``"auto"`` has resolved to."""
        return self.scorer.assembly.description

    @property
    def fade_reason(self) -> str:
        """Why a weight such as ``"auto"`` is what it is, in a few words. It is empty for a fixed weight."""
        return self.weighting.at(self.steps).reason

    @property
    def advice(self) -> list[str]:
        """The warnings given so far: that the bonus is too weak, drowns the task, rewards noise, or ends episodes."""
        return list(self.diagnostics.advice.values())

    @property
    def episodic(self) -> bool:
        """Whether a bonus depends on the steps before it, so that replay needs it stored as it was earned."""
        return self.scorer.bonus.is_episodic

    @property
    def has_critic(self) -> bool:
        """Whether an on-policy adapter should take the bonus's advantages from its own critic."""
        if self.settings.critic is None:
            return self.weighting.weight.uses_critic
        return self.settings.critic

    def observe(self, transitions: Transitions) -> Array:
        """The bonuses, shaped (steps, envs). Learns when an update is due. Bad input changes nothing.

        :param transitions: each env's next steps
        """
        device = self._follow_device(transitions)
        if self.weighting.rests(self.steps) and not self.frozen:
            return _in_kind(self.observe_unpaid(transitions).bonuses, device)
        return _in_kind(self.observe_scored(transitions).bonuses, device)

    def observe_rollout(self, transitions: Transitions, advantages: Array, *, gae_lambda: float = 0.95) -> Array:
        """``observe`` for an on-policy learner: the advantages to train its policy on, by the bonus's own critic.

        :param transitions: the rollout
        :param advantages: those of the task's reward alone, (steps, envs). The learner's value targets stay the task's.
            Entries that are not valid are ignored, and come back as 0
        :param gae_lambda: the λ of the bonus's advantages
        """
        if self.settings.critic is False:
            raise ValueError("observe_rollout needs the bonus's critic: drop critic=False, or add observe()'s bonuses")
        gae_lambda = checked("gae_lambda", Fraction, gae_lambda)
        transitions, task = with_flags_on_host(transitions, beside=advantages)
        task = np.asarray(task, np.float64)
        if task.shape != tuple(np.shape(transitions.reward)):
            raise ValueError(f"advantages must be shaped (steps, envs) as the rewards are, not {task.shape}")
        valid = np.ones(task.shape, bool)
        if np.shape(transitions.valid) == task.shape:  # the featurizer refuses any other shape
            valid = np.asarray(transitions.valid, bool)
        task = np.where(valid, task, 0)
        if not np.isfinite(task).all():
            raise ValueError("advantages must be finite")
        self._follow_device(transitions)
        self.rollout_size = int(valid.sum())
        task_factor, bonus = self.advantages(self.observe_scored(transitions), task, gae_lambda)
        return _in_kind((task_factor * task + bonus).astype(np.float32), device_of(advantages))

    @in_default_modes
    def bonus(self, transitions: Transitions) -> Array:
        """The bonuses that transitions would earn now, changing nothing.

        :param transitions: such as a replayed sample, or an evaluation's steps
        """
        if self.scorer.bonus.has_memory:
            self._catch_up()
        scored = self._pay(self._batch(transitions), first_step=0, keep=False)
        return _in_kind(scored.bonuses, device_of(transitions.obs))

    @in_default_modes
    def score(self, transitions: Transitions) -> Array:
        """The raw scores, before the normalizer and the weight, changing nothing.

        :param transitions: as for ``bonus``
        """
        if self.scorer.bonus.has_memory:
            self._catch_up()
        return _in_kind(self.scorer.score(self._batch(transitions)), device_of(transitions.obs))

    @in_default_modes
    def adopt(self, seed: int | None = None, device: str | torch.device | None = None) -> None:
        """Take the run's seed and device, where the user chose none. An adapter calls this once it knows them.

        :param seed: the algorithm's, or that of the first reset
        :param device: the algorithm's
        """
        if self.seed is None and seed is not None:
            self.seed = int(seed)
            if self.steps:
                warn_user(
                    f"the bonus saw {self.steps} transitions before it had a seed, so this run will not repeat: "
                    "seed the first reset, or give the bonus seed="
                )
            else:
                self._build(self.scorer.assembly)
        if self.device is None and device is not None:
            self.device = inherited_device(device)
            if self.device != self.scorer.context.device:
                state = self._whole_state()
                self._build(self.scorer.assembly)
                self._load_whole_state(state)

    def set_budget(self, step: int, total_steps: int | None) -> None:
        """Say how far the run has got, so that the default weight can withdraw before its end.

        The budget follows the transitions from here, and holds through every ``learn()`` and in saved files.

        :param step: the run's steps so far
        :param total_steps: the steps at which it ends, or None for no budget
        """
        step = checked("step", Index, step)
        total_steps = checked("total_steps", Index | None, total_steps)
        self.weighting.budget.set(step, total_steps, self.steps)

    def save(self, path: PathLike | MemoryFile) -> None:
        """Write the whole state to one file, atomically.

        :param path: the file, whose folder is made if need be
        """
        explorer_file.write(path, self._content())

    def state_dict(self) -> dict[str, Any]:
        """What ``save`` writes, as tensors and plain data, to be a part of another library's checkpoint."""
        return explorer_file.pack(self._content())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take the state of an explorer with the same spaces and settings. An error changes nothing.

        :param state: from ``state_dict``, on any device
        """
        self.resume("the state_dict", explorer_file.unpack("the state_dict", state))

    @classmethod
    @in_default_modes
    def load(
        cls,
        path: PathLike,
        *,
        bonus: type[Bonus] | None = None,
        normalizer: type[Normalizer] | None = None,
        encoder: nn.Module | type[Encoder] | None = None,
        weight: WeightLike | None = None,
        state: StateFunction | None = None,
        frozen: bool | None = None,
        device: str | torch.device | None = None,
        options: Options = None,
        normalizer_options: Options = None,
        weight_options: Options = None,
        encoder_options: Options = None,
        **loose_options: Any,
    ) -> "Explorer":
        """Read a saved explorer. A file holds no code, so pass that again.

        :param path: what ``save`` wrote
        :param bonus: its class, if that is not registered
        :param normalizer: likewise
        :param encoder: likewise, or its torch module
        :param weight: its schedule or unregistered class; or any other weight, to use in place of the file's
        :param state: its function of an observation and ``info``
        :param frozen: by default as it was saved
        :param device: as for a new explorer
        :param options: those of the bonus's options that are code
        :param normalizer_options: likewise, of the normalizer's
        :param weight_options: likewise, of the weight's
        :param encoder_options: likewise, of the encoder's
        :param loose_options: shorthand for ``options``
        """
        saved = explorer_file.read(path)
        explorer = cls(**stored_keywords(path, saved, locals()), seed=0, device=device)
        explorer.settings.critic_options.update(saved["critic_options"])  # as a keyword, they would ask for a critic
        with checkpoint.fitting(path, f"bonus {saved['bonus']['name']!r}"):
            explorer._load_saved(saved)
        return explorer

    # What follows is for the library's own adapters.

    def expect_replay(self) -> None:
        """The learner is off-policy. A bonus that has seen nothing yet chooses its terms again."""
        was_known = self.off_policy
        self.off_policy = True
        if self.settings.chooses_terms and not (was_known or self.steps):
            self._build(self.settings.assembly.for_space(self.observation_space, off_policy=True))

    @in_default_modes
    def observe_scored(self, transitions: Transitions) -> Scored:
        """``observe``, with the batch and its bonuses at each stage."""
        if self.frozen:
            self._catch_up()
            return self._pay(self.scorer.featurizer.owned(self._batch(transitions)), first_step=0, keep=True)
        return self._observe(self._next_batch(transitions))

    @in_default_modes
    def observe_unpaid(self, transitions: Transitions) -> Scored:
        """``observe_scored``, but the scoring waits until an update is due. Until then, it answers with zeros."""
        batch = self._next_batch(transitions)
        backlog = self.backlog
        if not backlog.batches:
            self.pending.begin(batch, self.steps)
        if backlog.count + batch.given.valid.size >= self.pending.room or not backlog.takes(batch):
            return self._observe(batch)
        self.steps += backlog.add(self.scorer.featurizer.owned(batch))
        self.rows += batch.shape[0]
        return Scored.zeros(batch)

    @in_default_modes
    def advantages(self, rollout: Scored, task: np.ndarray, gae_lambda: float) -> tuple[float, np.ndarray]:
        """The factor on an observed rollout's task advantages, and the bonus's advantages to add to them."""
        steps = rollout.batch.given
        if not steps.valid.any():
            return 1.0, np.zeros(task.shape)
        weight = self.weighting.at(self.steps)
        shaped = np.where(_earning(steps), weight.shape(rollout.normalized, steps.reward, steps.terminated), 0)
        rests = self.weighting.rests(self.steps)
        bonus = self._critic()(rollout.batch, rollout.normalized, shaped, gae_lambda, not self.frozen, rests)
        rows = valid_rows(steps.valid)
        factors = weight.advantage_factors(task[rows], bonus[rows], steps.reward[rows], steps.terminated[rows])
        task_factor, bonus_factor = factors
        if not np.isfinite(factors).all():
            raise ValueError(f"the weight gave the factors {task_factor} and {bonus_factor}; they must be finite")
        self.diagnostics.note_signal(task_factor * task[rows], bonus_factor * bonus[rows])
        return task_factor, bonus_factor * bonus

    @in_default_modes
    def check(self, transitions: Transitions, ahead: int) -> None:
        """Raise now for a fault in transitions that will be observed, after that many other steps."""
        self.scorer.score(self._batch(transitions, self.rows + ahead), self.rows + ahead)

    def definition(self) -> dict[str, Any]:
        """Every setting that shapes the bonus, with the defaults filled in."""
        definition = {
            **self.scorer.assembly.keywords(),
            "weight": self.weighting.to_plain(),
            "critic": self.settings.critic_options if self.has_critic else None,
        }
        if self.settings.update_every is not None:
            definition["update_every"] = self.settings.update_every
        return definition

    def _follow_device(self, transitions: Transitions) -> torch.device | None:
        """That of the observations, if they are tensors."""
        device = device_of(getattr(transitions, "obs", None))
        if device is not None:
            self.adopt(device=device)
        return device

    def _batch(self, transitions: Transitions, first_step: int = 0) -> Batch:
        batch = self.scorer.featurizer(transitions, first_step)
        batch.frozen = self.frozen
        return batch

    def _next_batch(self, transitions: Transitions) -> Batch:
        batch = self._batch(transitions, self.rows)
        if not self.rows:
            warn_of_slips(batch)
        return batch

    def _observe(self, batch: Batch) -> Scored:
        self._catch_up()
        self.pending.begin(batch, self.steps)
        if batch.given.valid.size < self.pending.room:  # the usual case, with nothing to undo
            return self._take(batch)
        stages = []
        with all_or_nothing(self.scorer.bonus, self.changing_state(), self._restore), self.pending.undoing_on_error():
            for piece in self.pending.cut(batch, self.steps):
                stages.append(self._take(piece)[1:])
                if self.pending.room <= 0:
                    self._update(batch.shape[1])
        self.diagnostics.warn()
        return Scored(batch, *map(np.concatenate, zip(*stages, strict=True)))

    def _catch_up(self) -> None:
        """Score the backlog. If that fails it is dropped, so that the explorer can go on and be saved."""
        if self.backlog.batches:
            self._take_backlog()

    @in_default_modes
    def _take_backlog(self) -> None:
        batch = self.backlog.joined()
        self.steps -= self.backlog.count
        self.rows -= batch.shape[0]
        self.backlog = Backlog()
        self._take(batch)

    def _take(self, batch: Batch) -> Scored:
        """Pay for a batch that needs no update before its end, and keep it for the next."""
        batch, scores, normalized, bonuses = self._pay(self.scorer.featurizer.owned(batch), self.rows, keep=True)
        count = int(np.count_nonzero(batch.given.valid))
        self.pending.add(Scored(batch, scores, normalized, bonuses.copy()), count)
        self.steps += count
        self.rows += len(scores)
        return Scored(batch, scores, normalized, bonuses)

    def _pay(self, batch: Batch, first_step: int, keep: bool) -> Scored:
        """With ``keep``, the bonus then remembers the batch."""
        steps = batch.given
        with torch.set_grad_enabled(False):
            if not (steps.valid.size and self.scorer.bonus.ready):
                if keep and steps.valid.size:
                    self.scorer.bonus.remember(batch)
                return Scored.zeros(batch)
            scores, normalized, remember = self.scorer.staged_scores(batch, first_step)
            weighted = self.weighting.weigh(normalized, steps, self.steps, counted=keep and not self.frozen)
            bonuses = masked(weighted.astype(np.float32), _earning(steps), self.weighting.recipe, first_step)
            if keep:
                remember()
        return Scored(batch, scores, normalized, bonuses)

    def _update(self, n_envs: int) -> None:
        batch, scores, _, bonuses = self.pending.contents()
        envs = self.pending.envs()
        self.pending.clear()
        batch.env = batch.context.tensor(envs[:, None])
        batch.n_envs = n_envs
        scores, normalized, metrics = self.scorer.learn(batch, scores)
        experience = Experience(
            env=envs,
            action=batch.action[:, 0].numpy(force=True),
            reward=batch.given.reward.ravel().astype(np.float64),
            terminated=batch.given.terminated.ravel(),
            truncated=batch.given.truncated.ravel(),
            episode_start=batch.given.episode_start.ravel(),
            bonus=normalized.ravel(),
            stale=self.off_policy and self.episodic,
            rollout_size=self.rollout_size,
            next_obs=batch.next_obs[:, 0],
        )
        self.weighting.at(self.steps).update(experience)
        weight = self.weighting.value(self.steps)
        self.diagnostics.update(experience, None if self.episodic else scores, paid=bonuses, weighted=weight > 0)
        self.metrics = {
            **metrics,
            "bonus_mean": float(bonuses.mean()),
            "bonus_std": float(bonuses.std()),
            **self.weighting.weight.metrics(),
            "weight": weight,
            **self.diagnostics.metrics(),
        }


def _earning(steps: Transitions) -> np.ndarray:
    return steps.valid & ~steps.lacks_next_obs


def _in_kind(values: np.ndarray, device: torch.device | None) -> Array:
    if device is None:
        return values
    return to_device(np.asarray(values, np.float32), device)
