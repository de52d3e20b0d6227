"""The engine behind every adapter: transitions in, bonuses out."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import nn

from . import checkpoint
from .batch import Batch
from .block import Block
from .bonuses.assembly import Assembly, EncoderLike
from .bonuses.base import Bonus
from .context import private_randomness, usable_device
from .encoding import Encoder, all_finite
from .normalizers import Normalizer
from .options import Count, Seed, checked
from .recipe import Recipe, other_keywords
from .schedules import Weight, checked_weight, weight_at
from .spaces import picked, space_from_plain, space_to_plain
from .transitions import Transitions

FORMAT_VERSION = 1
ObsKeys = Annotated[
    tuple[str, ...] | None, Field(min_length=1), BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys)
]
_SETTINGS = {"obs_keys": ObsKeys, "frozen": bool, "update_every": Count, "seed": Seed | None}


def checked_settings(*, weight: Weight, device: str | torch.device | None, **others: Any) -> dict[str, Any]:
    """Those of an explorer's keywords that reach no plugin, as it keeps them."""
    plain = {name: checked(name, annotation, others[name]) for name, annotation in _SETTINGS.items()}
    return plain | {
        "weight": checked_weight(weight),
        "device": None if device in (None, "auto") else usable_device(device),
    }


class Explorer:
    """Scores transitions with a bonus, normalises and weights the scores, and trains the bonus.

    The bonus and the normalizer advance once every ``update_every`` transitions, from earlier data
    only, so it does not matter how a stream is split into batches.

    :param bonus: a bonus's name or class
    :param weight: a number, or a function of the transitions seen
    :param normalizer: a normalizer's name or class; by default the bonus's own choice
    :param encoder: what makes the bonus's features: ``"identity"``, ``"random"``, ``"inverse-dynamics"`` or a torch
        module; by default the bonus's own choice, or else the space's
    :param obs_keys: the parts of a Dict observation that count; by default all
    :param update_every: transitions between updates
    :param frozen: if true, ``observe`` pays bonuses and learns nothing; episodic memories still follow episodes
    :param seed: if None, the first adapter passes on the run's seed
    :param device: where the networks run; if None, the algorithm's device, or else the CPU
    :param options: the bonus's options, for which loose keywords are shorthand
    :param normalizer_options: the normalizer's options
    :param encoder_options: the encoder's options
    """

    def __init__(
        self,
        bonus: str | type[Bonus],
        observation_space: gym.Space,
        action_space: gym.Space,
        *,
        weight: Weight = 0.3,
        normalizer: str | type[Normalizer] | None = None,
        encoder: EncoderLike = "auto",
        obs_keys: str | Sequence[str] | None = None,
        update_every: int = 512,
        frozen: bool = False,
        seed: int | None = None,
        device: str | torch.device | None = None,
        options: Mapping[str, Any] | None = None,
        normalizer_options: Mapping[str, Any] | None = None,
        encoder_options: Mapping[str, Any] | None = None,
        **loose_options: Any,
    ) -> None:
        with other_keywords(Explorer):
            self._assembly = Assembly.of(
                bonus, normalizer, encoder, options, normalizer_options, encoder_options, loose_options
            )
        settings = checked_settings(
            weight=weight, device=device, obs_keys=obs_keys, frozen=frozen, update_every=update_every, seed=seed
        )
        self._obs_keys: tuple[str, ...] | None = settings["obs_keys"]
        self.observation_space = picked(observation_space, self._obs_keys)
        self.action_space = action_space
        self.weight = settings["weight"]
        self.frozen: bool = settings["frozen"]
        self.steps = 0  # valid transitions observed
        self.metrics: dict[str, float] = {}  # of the latest update
        self._rows = 0  # steps of the envs, by which errors say where they arose
        self._block = Block(settings["update_every"])
        self._seed: int | None = settings["seed"]
        self._device: torch.device | None = settings["device"]
        self._build()

    @property
    def weight(self) -> Weight:
        """A number, or a function of the transitions seen. It may be set at any time."""
        return self._weight

    @weight.setter
    def weight(self, weight: Weight) -> None:
        self._weight = checked_weight(weight)

    @property
    def episodic(self) -> bool:
        """Whether a bonus depends on the steps before it, so that replay needs it stored as it was earned."""
        return self._bonus._episodic

    def observe(self, transitions: Transitions) -> np.ndarray:
        """The bonuses, shaped (steps, envs). Learns when an update is due. Bad input changes nothing."""
        if self.frozen:
            batch = self._encoder(transitions)
            batch._teaches = False
            return self._pay(batch, weight_at(self.weight, self.steps), 0, keep=True)[1]
        batch = self._encoder(transitions, self._rows)
        if batch.raw.valid.size < self._block.room(batch):  # the usual case, with nothing to undo
            return self._take(batch)
        before = checkpoint.snapshot(self._state()), self._block.copy()
        try:
            paid = []
            for piece in self._block.cut(batch):
                paid.append(self._take(piece))
                if self._block.room(piece) <= 0:
                    self._update()
        except BaseException:
            self._restore(before[0])
            self._block = before[1]
            raise
        return np.concatenate(paid)

    def bonus(self, transitions: Transitions) -> np.ndarray:
        """The bonuses that transitions would earn now, changing nothing: for replay and evaluation."""
        return self._pay(self._encoder(transitions), weight_at(self.weight, self.steps), 0, keep=False)[1]

    def score(self, transitions: Transitions) -> np.ndarray:
        """The raw scores, before the normalizer and the weight, changing nothing."""
        return self._score(self._encoder(transitions), 0)

    def save(self, path: checkpoint.PathLike) -> None:
        """Write the whole state to one file, atomically."""
        assembly, encoder = self._assembly, self._assembly.encoder
        content = {
            "bonus": assembly.bonus.to_plain(),
            "normalizer": assembly.normalizer.to_plain(),
            "features": None
            if isinstance(encoder, nn.Module)
            else {"encoder": encoder, "encoder_options": assembly.encoder_options},
            "obs_keys": self._obs_keys,
            "observation_space": space_to_plain(self.observation_space),
            "action_space": space_to_plain(self.action_space),
            "weight": None if callable(self.weight) else self.weight,
            "frozen": self.frozen,
            "encoder": dict(self._encoder.networks.state_dict()),
            "block": self._block.state_dict(),
            "state": self._state(),
        }
        checkpoint.write(path, "explorer", FORMAT_VERSION, content)

    @classmethod
    def load(
        cls,
        path: checkpoint.PathLike,
        *,
        bonus: type[Bonus] | None = None,
        normalizer: type[Normalizer] | None = None,
        encoder: nn.Module | None = None,
        weight: Weight | None = None,
        frozen: bool | None = None,
        device: str | torch.device | None = None,
        options: Mapping[str, Any] | None = None,
        normalizer_options: Mapping[str, Any] | None = None,
        **loose_options: Any,
    ) -> "Explorer":
        """Read a saved explorer. Pass again what was code: a schedule, a class, a module, an option."""
        saved = checkpoint.read(path, "explorer", FORMAT_VERSION)
        if weight is None and saved["weight"] is None:
            raise ValueError(f"{path} had a weight schedule, which a file cannot hold: pass weight= again")
        if (saved["features"] is None) != (encoder is not None):
            again = f"{path} had a module as its encoder, which a file cannot hold: pass encoder= again"
            raise ValueError(
                again
                if encoder is None
                else "drop encoder=: the file holds its own, and a term's module goes in terms="
            )
        scorer = Recipe.from_plain("bonus", saved["bonus"], bonus, options, **loose_options)
        shaper = Recipe.from_plain("normalizer", saved["normalizer"], normalizer, normalizer_options)
        explorer = cls(
            scorer.cls,
            space_from_plain(saved["observation_space"]),
            space_from_plain(saved["action_space"]),
            weight=saved["weight"] if weight is None else weight,
            normalizer=shaper.cls,
            frozen=saved["frozen"] if frozen is None else frozen,
            seed=0,
            device=device,
            options=scorer.options,
            normalizer_options=shaper.options,
            obs_keys=saved["obs_keys"],
            **saved["features"] or {"encoder": encoder},
        )
        with checkpoint.fitting(path, f"bonus {scorer.name!r}"):
            explorer._load(saved["encoder"], saved["state"], saved["block"])
        return explorer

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
            self._device = usable_device(device)
            if self._device != self._encoder.context.device:
                held = self._encoder.networks.state_dict(), self._state(), self._block.state_dict()
                self._build()
                self._load(*held)

    def _build(self) -> None:
        device = self._device or torch.device("cpu")
        with private_randomness(self._seed) as generator:
            self._encoder = Encoder(self.observation_space, self.action_space, device, generator)
            self._bonus: Bonus = self._assembly.build_bonus(self._encoder.context).to(device).eval()
            self._normalizer: Normalizer = self._assembly.normalizer.build()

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

    def _pay(
        self, batch: Batch, weight: float | np.ndarray, first_step: int, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and the bonuses that they earn. With ``keep``, the bonus then remembers the batch."""
        valid, bonus = batch.raw.valid, self._bonus
        with torch.no_grad():
            if not (valid.size and bonus.ready):
                if keep and valid.size:
                    bonus.remember(batch)
                return np.zeros(valid.shape), np.zeros(valid.shape, np.float32)
            tensor, remember = bonus._visit(batch)
            scores = self._checked_scores(tensor, valid, first_step)
            bonuses = (self._normalizer.normalize(scores) * weight).astype(np.float32)
            bonuses = _masked(bonuses, valid, self._assembly.normalizer, first_step)
            if keep:
                remember()
        return scores, bonuses

    def _take(self, batch: Batch) -> np.ndarray:
        """Pay for a batch that needs no update before its end, and record it."""
        valid = batch.raw.valid
        weight: Any = self._weight
        if callable(weight):
            counts = valid.sum(1)
            seen = self.steps + counts.cumsum() - counts
            weight = np.array([weight_at(weight, n) for n in seen.tolist()])[:, None]
        scores, bonuses = self._pay(batch, weight, self._rows, keep=True)
        count = int(np.count_nonzero(valid))
        self._block.add(batch, scores, bonuses.copy(), count)
        self.steps += count
        self._rows += len(valid)
        return bonuses

    def _update(self) -> None:
        batch, scores, bonuses = self._block.contents()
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
        if was_ready:
            rewards = batch.raw.reward.ravel().astype(np.float64)
            self._normalizer.update(scores.ravel(), rewards, batch.raw.terminated.ravel())
        self.metrics = {
            **{name: torch.as_tensor(value, dtype=torch.float64).item() for name, value in (metrics or {}).items()},
            **self._normalizer.metrics(),
            "score_median": float(np.median(scores)),
            "bonus_std": float(bonuses.std()),
            "weight": weight_at(self.weight, self.steps),
        }

    def _state(self) -> dict[str, Any]:
        """What observing changes, apart from the block."""
        return {
            "bonus": checkpoint.module_state(self._bonus),
            "normalizer": self._normalizer.state_dict(),
            "generator": self._encoder.context.generator.get_state(),
            "steps": self.steps,
            "rows": self._rows,
            "metrics": self.metrics,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        checkpoint.load_module_state(self._bonus, state["bonus"])
        self._normalizer.load_state_dict(state["normalizer"])
        self._encoder.context.generator.set_state(state["generator"])
        self.steps, self._rows, self.metrics = state["steps"], state["rows"], state["metrics"]

    def _load(self, encoder: dict[str, Any], state: dict[str, Any], block: dict[str, Any]) -> None:
        self._encoder.networks.load_state_dict(encoder)
        self._restore(state)
        self._block.load_state_dict(block, self._encoder.context)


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
