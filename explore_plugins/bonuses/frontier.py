"""Distance from where the run has been, less for where the episode has been."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field

from ..data.batch import Batch
from ..nn.scaling import in_chunks
from ..nn.stats import Counting
from ..nn.step_metric import StepMetric
from ..options import Positive, about
from ..plugins.context import Context
from ..trees import Array, to_numpy
from .base import Staged
from .windowed import MemorySize, WindowedBonus, require_small_memory

_FAR = -25.0  # the kernel's least exponent, since exp is slow where it underflows
_ROUNDING = 1e-12  # of a squared distance, as a share of the sample's variance
_GROUPS = 4  # of the sample, so that the score does not hang on one neighbour
_FEW_ROWS = 64  # up to which NumPy is quicker, since each of its calls costs a fraction of torch's


class _Landmarks(NamedTuple):
    """The sample under the present metric, as arrays or as tensors."""

    mean: Array
    gains: Array
    directions: Array  # −2 × the scaled states, (features, states)
    norms: Array  # their squared norms
    least: Array  # squared distance, so that rounding does not set the scale where states come again exactly

    def rarity(self, states: Array) -> Array:
        """The root mean square of the distances to the nearest state in each group of the sample."""
        scaled = (states - self.mean) * self.gains
        squares = scaled @ self.directions
        squares += self.norms
        squares = squares.reshape(states.shape[0], _GROUPS, -1)
        nearest = squares.min(2) if isinstance(squares, np.ndarray) else squares.amin(2)
        mean = nearest.sum(1) / _GROUPS + (scaled * scaled).sum(1)
        return mean.clip(min=self.least) ** 0.5


class Frontier(WindowedBonus, Counting):
    """A state's distance from a uniform sample of the whole run, over 1 + the episode's earlier visits near it.

    The distance is a nearest-neighbour estimate of how rare the state is, as in ``re3``, and it never forgets. It is
    measured in the features that are slow to change, which leaves out noise.
    """

    purpose = "continuous states, such as a robot's or a maze's, even beside noise"
    default_encoder = None
    counter = "seen"
    sample: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        episodic: Annotated[bool, about("whether the episode's earlier visits count")] = True,
        radius: Annotated[Positive, about("of a visit, where the run's states have a spread of 1")] = 0.2,
        sample_size: Annotated[int, Field(ge=16, le=100_000), about("transitions kept from the whole run")] = 1_024,
        memory_size: MemorySize = 1_000,
    ) -> None:
        super().__init__(context)
        self.widths = [context.obs_dim, context.action_dim, context.obs_dim]
        require_small_memory(max(sample_size, memory_size) * sum(self.widths), "use an encoder with fewer features")
        self.is_episodic = episodic
        self.can_steer = not episodic
        self.radius = radius
        self.keep_windows(memory_size, context.obs_dim)
        self.metric = StepMetric(context.obs_dim, context.action_dim)
        self.register_buffer("sample", torch.zeros(sample_size, sum(self.widths)))
        self.seen = 0
        self.landmarks: dict[bool, _Landmarks] = {}  # between updates, by whether they are in NumPy

    @property
    def ready(self) -> bool:
        return self.seen >= _GROUPS

    @property
    def has_memory(self) -> bool:
        return self.is_episodic

    def staged_score(self, batch: Batch) -> Staged:
        rarity = self._rarity(batch.next_obs)
        if not self.is_episodic:
            return rarity, lambda: None
        visits, remember = self.walk(batch)
        return rarity / visits.add_(1), remember

    def compare(self, states: torch.Tensor, known: torch.Tensor, earlier: torch.Tensor | None) -> torch.Tensor:
        """The earlier visits near each state, under a Gaussian kernel."""
        if earlier is None and states.is_cpu:  # one step of one env
            offsets = (known.numpy() - states.numpy()) * self._landmarks(in_numpy=True).gains
            squares = np.einsum("ekd,ekd->ek", offsets, offsets)
            return torch.from_numpy(np.exp(np.maximum(squares * (-0.5 / self.radius**2), _FAR)).sum(1, keepdims=True))
        if states.shape[1] <= 2:  # one step of many envs, which does not repay the scaling of all that is known
            offsets = (known[:, None] - states[:, :, None]).mul_(self.metric.gains.float())
            squares = offsets.square_().sum(-1).double()
        else:
            squares = _squared_distances(self.metric(states), self.metric(known))
        nearness = squares.mul_(-0.5 / self.radius**2).clamp_(min=_FAR).exp_()
        if earlier is not None:
            nearness.mul_(earlier)
        return nearness.sum(-1)

    def update(self, batch: Batch) -> dict[str, float]:
        is_lacking = batch.given.lacks_next_obs[:, 0]
        if is_lacking.all():
            return {}
        parts = [batch.obs[:, 0], batch.action[:, 0], batch.next_obs[:, 0]]
        if is_lacking.any():  # such a step stays where it began, and would make a clock seem to vary
            rows = self.context.tensor(np.flatnonzero(~is_lacking))
            parts = [part.index_select(0, rows) for part in parts]
        self._add_to_sample(parts)
        obs, _, next_obs = parts
        self.metric.update(obs, next_obs, self._sampled())
        self.landmarks = {}
        return {}

    def forget_features(self) -> None:
        self.seen = 0
        self.metric.clear()

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self.landmarks = {}

    def _sampled(self) -> tuple[torch.Tensor, ...]:
        return self.sample[: self.seen].split(self.widths, 1)

    def _rarity(self, states: torch.Tensor) -> torch.Tensor:
        steps, envs, features = states.shape
        if not self.ready:
            return states.new_zeros(steps, envs)
        if states.is_cpu and steps * envs <= _FEW_ROWS:
            rarity = self._landmarks(in_numpy=True).rarity(states.numpy().reshape(-1, features))
            return torch.from_numpy(rarity.reshape(steps, envs))
        landmarks = self._landmarks(in_numpy=False)
        return in_chunks(landmarks.rarity, len(landmarks.norms), states.flatten(0, 1)).view(steps, envs)

    def _landmarks(self, in_numpy: bool) -> _Landmarks:
        if in_numpy not in self.landmarks:
            known = self.metric(self._sampled()[-1])
            known = known[: len(known) // _GROUPS * _GROUPS]
            norms = known.square().sum(1)
            directions = -2 * known.T.contiguous()
            parts = self.metric.states.mean.double(), self.metric.gains, directions, norms, _ROUNDING * norms.mean()
            self.landmarks[in_numpy] = _Landmarks(*(to_numpy(parts) if in_numpy else parts))
        return self.landmarks[in_numpy]

    def _add_to_sample(self, parts: list[torch.Tensor]) -> None:
        """Reservoir sampling, so that every transition so far is as likely to be there."""
        count = len(parts[0])
        size = len(self.sample)
        places = self.seen + np.arange(count)
        chances = torch.rand(count, generator=self.context.generator, dtype=torch.float64).numpy()
        slots = np.where(places < size, places, (chances * (places + 1)).astype(np.int64))
        # Of the rows that draw one slot, the last stays.
        drawn = np.flatnonzero(slots < size)[::-1]
        slots, winners = np.unique(slots[drawn], return_index=True)
        rows = self.context.tensor(drawn[winners])
        kept = [part.index_select(0, rows) for part in parts]
        self.sample.index_copy_(0, self.context.tensor(slots), torch.cat(kept, 1))
        self.seen += count


def _squared_distances(rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """For each env."""
    products = torch.baddbmm(columns.square().sum(-1)[:, None], rows, columns.mT, alpha=-2)
    return products.add_(rows.square().sum(-1, keepdim=True))
