"""The engine behind every adapter: transitions in, bonuses out."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from .bonuses.assembly import Assembly, EncoderLike, describe
from .bonuses.base import Bonus
from .data.batch import Batch
from .data.featurizer import Encoder, all_finite
from .data.pending import Block
from .data.spaces import picked
from .diagnostics.monitor import Diagnostics
from .normalizers.base import Normalizer
from .plugins.devices import inherited_device
from .plugins.recipe import Recipe, other_keywords
from .plugins.seeding import private_randomness
from .schedules import Schedule
from .settings import DEFAULT_WEIGHT, Settings
from .storage import checkpoint, explorer_file
from .storage.files import PathLike
from .storage.modules import load_module_state, module_state
from .storage.spaces import space_to_plain
from .torch_modes import in_default_modes
from .transitions import Transitions
from .weights.base import Experience
from .weights.critic import BonusCritic
from .weights.weighting import Weighting, WeightLike, checked_setting

Options = Mapping[str, Any] | None


class Paid(NamedTuple):
    """A batch's bonuses at each stage, shaped (steps, envs)."""

    scores: np.ndarray
    normalized: np.ndarray
    bonuses: np.ndarray


class Explorer:
    """Scores transitions with a bonus, normalises and weights the scores, and trains the bonus.

    The bonus and the normalizer advance once every ``update_every`` transitions, from earlier data
    only, so it does not matter how a stream is split into batches.

    :param bonus: a bonus's name or class
    :param weight: ``"auto"``, which sizes the bonus by the task's own signal; a number; a function of the transitions
        seen; or another weight's name or class. With a ``normalizer`` or a ``fade`` of your choice, the default is 0.3
    :param normalizer: a normalizer's name or class; by default the bonus's own choice
    :param encoder: what makes the bonus's features: ``"identity"``, ``"random"``, ``"inverse-dynamics"`` or a torch
        module; by default the bonus's own choice, or else the space's
    :param obs_keys: the parts of a Dict observation that count; by default all
    :param update_every: transitions between updates
    :param frozen: if true, ``observe`` pays bonuses and learns nothing; episodic memories still follow episodes
    :param seed: if None, the first adapter passes on the run's seed
    :param device: where the networks run; if None, the algorithm's device, or else the CPU
    :param off_policy: whether transitions will be replayed, which ``"auto"`` chooses by; the callback sets it
    :param critic: whether an on-policy callback gives the bonus a critic of its own; by default the weight's choice
    :param map_features: the two features over which coverage is measured; by default the first two
    :param options: the bonus's options, for which loose keywords are shorthand
    :param normalizer_options: the normalizer's options
    :param encoder_options: the encoder's options
    :param weight_options: the weight's options
    :param critic_options: the critic's options
    """

    def __init__(
        self,
        bonus: str | type[Bonus],
        observation_space: gym.Space,
        action_space: gym.Space,
        *,
        weight: WeightLike = DEFAULT_WEIGHT,
        normalizer: str | type[Normalizer] | None = None,
        encoder: EncoderLike = "auto",
        obs_keys: str | Sequence[str] | None = None,
        update_every: int = 512,
        frozen: bool = False,
        seed: int | None = None,
        device: str | torch.device | None = None,
        off_policy: bool = False,
        critic: bool | None = None,
        map_features: Sequence[int] | None = None,
        options: Options = None,
        normalizer_options: Options = None,
        encoder_options: Options = None,
        weight_options: Options = None,
        critic_options: Options = None,
        **loose_options: Any,
    ) -> None:
        with other_keywords(Explorer):
            assembly = Assembly.of(
                bonus, normalizer, encoder, options, normalizer_options, encoder_options, loose_options
            )
        keywords = {
            "weight": weight,
            "normalizer": normalizer,
            "normalizer_options": normalizer_options,
            "weight_options": weight_options,
            "critic": critic,
            "critic_options": critic_options,
            "map_features": map_features,
            "obs_keys": obs_keys,
            "off_policy": off_policy,
            "frozen": frozen,
            "update_every": update_every,
            "seed": seed,
            "device": device,
        }
        self._settings = settings = Settings.checked(keywords)
        # A copy, since VecNormalize edits a Dict in place.
        self.observation_space = copy.deepcopy(picked(observation_space, settings.obs_keys))
        self.action_space = action_space
        self._assembly = assembly.for_space(self.observation_space, settings.off_policy)
        self._chosen_by_space = self._assembly != assembly
        self.frozen = settings.frozen
        self.steps = 0  # valid transitions observed
        self.metrics: dict[str, float] = {}  # of the latest update
        self._rows = 0  # steps of the envs, by which errors say where they arose
        self._block = Block(settings.update_every)
        self._seed = settings.seed
        self._device = settings.device
        self._critic: BonusCritic | None = None
        self._build()
        self._weighting = Weighting(settings.weight, self._normalizer)
        self._diagnostics = Diagnostics(self.observation_space, settings.map_features)

    @property
    def weight(self) -> Schedule:
        """The number or schedule that was given, or the number that a weight such as ``"auto"`` has reached.

        It may be set at any time, to anything that the keyword takes.
        """
        setting = self._weighting.setting
        return self._weighting.value(self.steps) if isinstance(setting, Recipe) else setting

    @weight.setter
    def weight(self, weight: WeightLike) -> None:
        self._weighting.set(checked_setting(weight))

    @cached_property
    def description(self) -> str:
        """The bonus's name, with its terms and encoders: what ``"auto"`` has resolved to."""
        return describe(self._assembly.keywords())

    @property
    def advice(self) -> list[str]:
        """The warnings given so far: that the bonus is too weak, drowns the task, rewards noise, or ends episodes."""
        return list(self._diagnostics.advice.values())

    @property
    def episodic(self) -> bool:
        """Whether a bonus depends on the steps before it, so that replay needs it stored as it was earned."""
        return self._bonus._episodic

    def observe(self, transitions: Transitions) -> np.ndarray:
        """The bonuses, shaped (steps, envs). Learns when an update is due. Bad input changes nothing."""
        return self._observe(transitions)[1].bonuses

    @in_default_modes
    def bonus(self, transitions: Transitions) -> np.ndarray:
        """The bonuses that transitions would earn now, changing nothing: for replay and evaluation."""
        return self._pay(self._encoder(transitions), 0, keep=False).bonuses

    @in_default_modes
    def score(self, transitions: Transitions) -> np.ndarray:
        """The raw scores, before the normalizer and the weight, changing nothing."""
        return self._score(self._encoder(transitions), 0)

    def save(self, path: PathLike) -> None:
        """Write the whole state to one file, atomically."""
        content = {
            **explorer_file.plain_settings(self._assembly, self._settings),
            "observation_space": space_to_plain(self.observation_space),
            "action_space": space_to_plain(self.action_space),
            "weight": self._weighting.to_plain(),
            "critic": self._critic_state(),
            "frozen": self.frozen,
            "encoder": dict(self._encoder.networks.state_dict()),
            "block": self._block.state_dict(),
            "state": self._state(),
        }
        explorer_file.write(path, content)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        bonus: type[Bonus] | None = None,
        normalizer: type[Normalizer] | None = None,
        encoder: nn.Module | None = None,
        weight: WeightLike | None = None,
        frozen: bool | None = None,
        device: str | torch.device | None = None,
        options: Options = None,
        normalizer_options: Options = None,
        weight_options: Options = None,
        **loose_options: Any,
    ) -> "Explorer":
        """Read a saved explorer. Pass again what was code: a schedule, a class, a module, an option."""
        saved = explorer_file.read(path)
        setting = explorer_file.weight_setting(path, saved["weight"], weight, weight_options)
        scorer = Recipe.from_plain("bonus", saved["bonus"], bonus, options, **loose_options)
        shaper = Recipe.from_plain("normalizer", saved["normalizer"], normalizer, normalizer_options)
        keywords = explorer_file.keywords(path, saved, scorer, shaper, encoder)
        explorer = cls(
            weight=0, frozen=saved["frozen"] if frozen is None else frozen, seed=0, device=device, **keywords
        )
        explorer._settings.critic_options.update(saved["critic_options"])
        explorer._weighting.set(setting)
        explorer._load_file(path, saved)
        return explorer

    def _resume_from(self, path: PathLike) -> None:
        """Take the state of a saved explorer that has the same settings. The code that it needs is here."""
        saved = explorer_file.read(path)
        settings = explorer_file.plain_settings(self._assembly, self._settings)
        if self._weighting.plugin and isinstance(saved["weight"], dict):
            settings["weight"] = self._weighting.to_plain()
        for name, value in settings.items():
            if saved[name] != value:
                raise ValueError(f"the saved bonus differs from this one in its {name}: give it the same options")
        self._load_file(path, saved)

    def _load_file(self, path: PathLike, saved: dict[str, Any]) -> None:
        with checkpoint.fitting(path, f"bonus {self._assembly.bonus.name!r}"):
            self._load(saved["encoder"], saved["state"], saved["block"], saved["critic"])

    def _definition(self) -> dict[str, Any]:
        """Every setting that shapes the bonus, with the defaults filled in."""
        weight = self._weighting.to_plain()
        critic = self._settings.critic_options if self._has_critic else None
        others = {"weight": weight, "critic": critic, "update_every": self._settings.update_every}
        return self._assembly.keywords() | others

    @in_default_modes
    def _observe(self, transitions: Transitions) -> tuple[Batch, Paid]:
        if self.frozen:
            batch = self._encoder(transitions)
            batch._teaches = False
            return batch, self._pay(batch, 0, keep=True)
        batch = self._encoder(transitions, self._rows)
        if batch.raw.valid.size < self._block.room(batch):  # the usual case, with nothing to undo
            return batch, self._take(batch)
        before = checkpoint.snapshot(self._state()), self._block.copy()
        try:
            pieces = []
            for piece in self._block.cut(batch):
                pieces.append(self._take(piece))
                if self._block.room(piece) <= 0:
                    self._update()
        except BaseException:
            self._restore(before[0])
            self._block = before[1]
            raise
        self._diagnostics.warn()
        return batch, Paid(*map(np.concatenate, zip(*pieces, strict=True)))

    @in_default_modes
    def _check(self, transitions: Transitions, steps_ahead: int) -> None:
        """Raise as ``observe`` would for steps that it has yet to be given, changing nothing."""
        first_step = self._rows + steps_ahead
        self._score(self._encoder(transitions, first_step), first_step)

    @property
    def _has_critic(self) -> bool:
        plugin = self._weighting.plugin
        return bool(plugin and plugin.uses_critic) if self._settings.critic is None else self._settings.critic

    @in_default_modes
    def _advantages(self, batch: Batch, paid: Paid, task: np.ndarray, gae_lambda: float) -> tuple[float, np.ndarray]:
        """The factor on an observed rollout's task advantages, and the bonus's advantages to add to them."""
        critic = self._critic or self._build_critic()
        shaped = self._weighting.shape(paid.normalized, batch.raw)
        bonus = critic(batch, paid.normalized, shaped, gae_lambda, learn=not self.frozen)
        task_factor, bonus_factor = self._weighting.advantage_factors(task, bonus, batch.raw, self.steps)
        if not np.isfinite([task_factor, bonus_factor]).all():
            raise ValueError(f"the weight gave the factors {task_factor} and {bonus_factor}; they must be finite")
        return task_factor, bonus_factor * bonus

    def _build_critic(self) -> BonusCritic:
        """On first use, and with a generator of its own, so that it changes none of the bonus's random numbers."""
        context = self._encoder.context
        with private_randomness(context.generator.initial_seed()) as generator:
            self._critic = BonusCritic(replace(context, generator=generator), **self._settings.critic_options)
        return self._critic.to(context.device)

    def _adopt(self, seed: int | None = None, device: torch.device | None = None) -> None:
        """Take the run's seed and device, where the user chose none. Adapters call this."""
        if self._seed is None and seed is not None:
            self._seed = int(seed)
            if self.steps:
                warnings.warn(
                    f"the bonus saw {self.steps} transitions before it had a seed, so this run will not repeat: "
                    "seed the first reset, or give the bonus seed=",
                    stacklevel=3,
                )
            else:
                self._build()
        if self._device is None and device is not None:
            self._device = inherited_device(device)
            if self._device != self._encoder.context.device:
                held = self._encoder.networks.state_dict(), self._state(), self._block.state_dict()
                critic = self._critic_state()
                self._build()
                self._load(*held, critic)

    @in_default_modes
    def _build(self) -> None:
        device = self._device or torch.device("cpu")
        with private_randomness(self._seed) as generator:
            self._encoder = Encoder(self.observation_space, self.action_space, device, generator)
            self._encoder.lets_nan_pass = isinstance(self._assembly.encoder, nn.Module)
            self._bonus: Bonus = self._assembly.build_bonus(self._encoder.context).to(device).eval()
            self._normalizer: Normalizer = self._assembly.normalizer.build()
        self._critic = None

    def _score(self, batch: Batch, first_step: int) -> np.ndarray:
        if not batch.raw.valid.size:
            return np.zeros(batch.raw.valid.shape)
        with torch.no_grad():
            return self._checked_scores(self._bonus.score(batch), batch.raw.valid, first_step)

    def _checked_scores(self, scores: Any, valid: np.ndarray, first_step: int) -> np.ndarray:
        if not isinstance(scores, torch.Tensor) or scores.shape != valid.shape:
            got = tuple(scores.shape) if isinstance(scores, torch.Tensor) else type(scores).__name__
            raise ValueError(
                f"score() of bonus {self._assembly.bonus.name!r} must return a tensor of shape "
                f"(steps, envs) = {valid.shape}, not {got}"
            )
        return _masked(scores.numpy(force=True).astype(np.float64), valid, self._assembly.bonus, first_step)

    def _pay(self, batch: Batch, first_step: int, keep: bool) -> Paid:
        """With ``keep``, the bonus then remembers the batch."""
        valid, bonus = batch.raw.valid, self._bonus
        with torch.no_grad():
            if not (valid.size and bonus.ready):
                if keep and valid.size:
                    bonus.remember(batch)
                return Paid(np.zeros(valid.shape), np.zeros(valid.shape), np.zeros(valid.shape, np.float32))
            tensor, remember = bonus._visit(batch)
            scores = self._checked_scores(tensor, valid, first_step)
            normalized = _masked(self._normalizer.normalize(scores), valid, self._assembly.normalizer, first_step)
            bonuses = self._weighting.weigh(normalized, batch.raw, self.steps, counted=keep and not self.frozen)
            setting = self._weighting.setting
            source = setting if isinstance(setting, Recipe) else self._assembly.normalizer
            bonuses = _masked(bonuses.astype(np.float32), valid, source, first_step)
            if keep:
                remember()
        return Paid(scores, normalized, bonuses)

    def _take(self, batch: Batch) -> Paid:
        """Pay for a batch that needs no update before its end, and record it."""
        valid = batch.raw.valid
        paid = self._pay(batch, self._rows, keep=True)
        count = int(np.count_nonzero(valid))
        self._block.add(batch, paid.scores, paid.bonuses.copy(), count)
        self.steps += count
        self._rows += len(valid)
        return paid

    def _update(self) -> None:
        batch, scores, bonuses = self._block.contents()
        envs = self._block.envs()
        self._block.clear()
        was_ready = self._bonus.ready
        try:
            with torch.enable_grad():
                metrics = self._bonus.train().update(batch)
        finally:
            self._bonus.eval()
        if not isinstance(metrics, dict | None):
            raise TypeError(f"update() of bonus {self._assembly.bonus.name!r} must return a dict of metrics")
        if not was_ready and self._bonus.ready and not self.episodic:
            scores, was_ready = self._score(batch, 0), True  # so that the very next block has a scale
        rewards = batch.raw.reward.ravel().astype(np.float64)
        if was_ready:
            self._normalizer.update(scores.ravel(), rewards, batch.raw.terminated.ravel())
        experience = Experience(
            env=envs,
            action=batch.action[:, 0].numpy(force=True),
            reward=rewards,
            terminated=batch.raw.terminated.ravel(),
            truncated=batch.raw.truncated.ravel(),
            episode_start=batch.raw.episode_start.ravel(),
            bonus=self._normalizer.normalize(scores).ravel() if was_ready else np.zeros(len(envs)),
        )
        self._weighting.update(experience, scaled=was_ready)
        self._diagnostics.update(
            experience,
            features=batch.next_obs[:, 0].numpy(force=True),
            scores=None if self.episodic else scores,
            paid=bonuses,
            weighted=self._weighting.in_force(self.steps, self._diagnostics.task.dense),
        )
        self.metrics = {
            **{name: torch.as_tensor(value, dtype=torch.float64).item() for name, value in (metrics or {}).items()},
            **self._normalizer.metrics(),
            "score_median": float(np.median(scores)),
            "bonus_std": float(bonuses.std()),
            **self._weighting.metrics(self.steps),
            **self._diagnostics.metrics(),
        }

    def _state(self) -> dict[str, Any]:
        """What observing changes, apart from the block."""
        return {
            "bonus": module_state(self._bonus),
            "normalizer": self._normalizer.state_dict(),
            "weighting": self._weighting.state_dict(),
            "diagnostics": self._diagnostics.state_dict(),
            "generator": self._encoder.context.generator.get_state(),
            "steps": self.steps,
            "rows": self._rows,
            "metrics": self.metrics,
        }

    def _critic_state(self) -> dict[str, Any] | None:
        return module_state(self._critic) if self._critic else None

    def _restore(self, state: dict[str, Any]) -> None:
        load_module_state(self._bonus, state["bonus"])
        self._normalizer.load_state_dict(state["normalizer"])
        if "weighting" in state:
            self._weighting.load_state_dict(state["weighting"])
            self._diagnostics.load_state_dict(state["diagnostics"])
        else:  # version 1
            self._weighting.fade.take_from(self._normalizer)
        self._encoder.context.generator.set_state(state["generator"])
        self.steps, self._rows, self.metrics = state["steps"], state["rows"], state["metrics"]

    @in_default_modes
    def _load(
        self, encoder: dict[str, Any], state: dict[str, Any], block: dict[str, Any], critic: dict[str, Any] | None
    ) -> None:
        self._encoder.networks.load_state_dict(encoder)
        self._restore(state)
        self._block.load_state_dict(block, self._encoder.context)
        if critic:
            load_module_state(self._build_critic(), critic)


def _masked(values: np.ndarray, valid: np.ndarray, source: Recipe, first_step: int) -> np.ndarray:
    """Zero the entries that are not valid, and refuse any other that is not finite."""
    if np.count_nonzero(valid) != valid.size:
        values[~valid] = 0
    if not all_finite(values):
        step, env = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"{source.kind} {source.name!r} gave {values[step, env]} for env {env} at step {first_step + step}; "
            "it must be finite"
        )
    return values
