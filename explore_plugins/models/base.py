"""What every dynamics model shares: its data, its units and its interface."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import nn

from ..data.batch import Batch
from ..nn.angles import AngleColumns, Angles, Circles
from ..nn.pool import Pool
from ..nn.stats import Standardizer
from ..options import Positive, about
from ..plugins.base import Plugin
from ..plugins.context import Context
from ..storage.modules import load_module_state, module_state
from ..storage.undo import snapshot

Moments = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
PoolSize = Annotated[int, Field(gt=0, le=100_000_000), about("latest transitions kept beside a fit's, within 64 MiB")]
FitSteps = Annotated[int, Field(gt=0, le=1_000_000), about("gradient steps in a fit")]
MinSd = Annotated[Positive, about("the least noise level that can be learned")]
TrainSteps = Annotated[int, Field(gt=0, le=1_000_000), about("gradient steps in an update")]
Absolute = Annotated[bool, about("predict the next observation itself, and not its change")]


class DynamicsModel(Plugin, nn.Module):
    """A regression from x, the standardised (obs, action), to y, the standardised next_obs − obs.

    A subclass writes ``learn`` and ``moments`` in those units; this class keeps the data and converts.
    The other methods take y to be Gaussian with those moments, and a model that knows better overrides them.

    :param context: the spaces, the device and the generator
    """

    has_epistemic: ClassVar[bool] = True
    built_from: Any = None  # the Recipe of a model that a bonus holds
    leader: Any = None  # the WorldModel that it follows, beside imagined rollouts

    def __init__(
        self,
        context: Context,
        *,
        absolute: Absolute = False,
        angles: AngleColumns = (),
        train_steps: TrainSteps = 6,
        fit_steps: FitSteps = 2_000,
        pool_size: PoolSize = 100_000,
    ) -> None:
        super().__init__()
        self.context = context
        self.absolute = absolute
        self.train_steps = train_steps
        self.fit_steps = fit_steps
        self.angles = Angles(angles, context.obs_dim)
        self.circles = Circles(angles, context.observation_space)
        self.raw_dim = context.obs_dim + context.action_dim
        self.x_dim = self.raw_dim + len(angles)
        self.y_dim = context.obs_dim
        self.pool = Pool(pool_size, self.raw_dim + self.y_dim)
        self.units = Standardizer(self.raw_dim + self.y_dim)

    def learn(self, steps: int) -> dict[str, float]:
        """Improve the fit to ``self.data()``, and return metrics.

        :param steps: the effort to spend, as gradient steps
        """
        raise NotImplementedError(f"{type(self).__name__} must define learn(steps)")

    def moments(self, x: torch.Tensor) -> Moments:
        """The mean, epistemic variance and aleatoric variance of y, each (n, y_dim). Changes nothing.

        :param x: (n, x_dim)
        """
        raise NotImplementedError(f"{type(self).__name__} must define moments(x)")

    def epistemic(self, x: torch.Tensor) -> torch.Tensor:
        """The second of ``moments``. Override it if it is cheaper alone.

        :param x: (n, x_dim)
        """
        return self.moments(x)[1]

    def log_prob(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The predictive log-density of each row, (n,). Changes nothing.

        :param x: (n, x_dim)
        :param y: (n, y_dim)
        """
        mean, epistemic, aleatoric = self.moments(x)
        return -gaussian_nll(y, mean, _sd(epistemic + aleatoric)).sum(-1)

    def draw(self, n: int) -> torch.Tensor:
        """What identifies each of some models drawn from the posterior, shaped (n, ...).

        :param n: how many
        """
        return self.context.randn(n, self.y_dim)

    def sample(self, x: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
        """y for each row, with fresh noise. Differentiable in x.

        :param x: (n, x_dim)
        :param draws: each row's model, from ``draw``
        """
        mean, epistemic, aleatoric = self.moments(x)
        return mean + _sd(epistemic) * draws + _sd(aleatoric) * self.context.randn(*mean.shape)

    def sampler(self, draws: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        """``sample`` for a whole rollout. Override it to prepare, once, what every step needs.

        :param draws: each row's model, from ``draw``
        """
        return lambda x: self.sample(x, draws)

    def mean_function(self) -> Callable[[torch.Tensor], torch.Tensor]:
        """The first of ``moments``, for a whole rollout. Override it if it is cheaper alone."""
        return lambda x: self.moments(x)[0]

    def added(self, slots: torch.Tensor) -> None:
        """Called when these rows of the pool have been given new transitions."""

    def resized(self) -> None:
        """Called when ``pool.capacity`` may have changed, before ``added`` or loading fills in every row."""

    @property
    def fitted(self) -> bool:
        return self.pool.added > 0

    def data(self, index: torch.Tensor | slice = slice(None)) -> tuple[torch.Tensor, torch.Tensor]:
        """x and y of the training data.

        :param index: some rows of the pool; by default all
        """
        return self._split(self.pool.rows[index])

    def random_rows(self, *shape: int) -> torch.Tensor:
        """A random index for ``data``.

        :param shape: the index's
        """
        return self.context.randint(len(self.pool.rows), *shape)

    def examples(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """x and y for every entry of a batch, as (steps × envs, ...)."""
        return self._split(self._rows(batch))

    def update(self, batch: Batch, steps: int | None = None) -> dict[str, float]:
        """Add a batch of valid transitions to the pool, and learn. A model with a leader copies that one instead."""
        if self.leader is not None:
            load_module_state(self, snapshot(module_state(self.leader.dynamics)))
            return {}
        rows = self._rows(batch)
        if len(rows):
            self.added(self.pool.add(rows))
            self.units.update(rows)
        return self.learn(steps or self.train_steps)

    def keep(self, batch: Batch) -> None:
        """Add a batch of valid transitions to the pool, where no later ones replace them."""
        rows = self._rows(batch)
        if len(rows):
            self.pool.keep(rows)
            self.resized()
            self.added(torch.arange(len(self.pool.rows), device=rows.device))
            self.units.update(rows)

    def inputs(self, obs: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        """x for flat features."""
        return self.angles(self.units(torch.cat([obs, action], -1), slice(self.raw_dim)), obs)

    def successor(self, obs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The next observation's flat features that y stands for."""
        target = y * self.y_spread + self.units.mean[self.raw_dim :]
        if self.absolute:
            return self.circles(target)
        return self.circles(obs + target)

    @property
    def y_scale(self) -> torch.Tensor:
        return self.units.scale[self.raw_dim :]

    @property
    def y_spread(self) -> torch.Tensor:
        """``y_scale``, but 0 for a target that has never varied, so that it is given no noise."""
        return self.units.spread[self.raw_dim :]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take the saved pool's capacity first, so that what is stored for each row fits."""
        self.pool.reserve(state[f"{prefix}pool._extra_state"]["kept"])
        self.resized()
        super()._load_from_state_dict(state, prefix, *args)

    def _rows(self, batch: Batch) -> torch.Tensor:
        target = batch.next_obs
        if not self.absolute:
            target = self.circles.shortest(target - batch.obs)
        return torch.cat([batch.obs, batch.action, target], -1).flatten(0, 1)

    def _split(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scaled = self.units(rows)
        return self.angles(scaled[..., : self.raw_dim], rows), scaled[..., self.raw_dim :]


def gaussian_nll(y: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
    """−log N(y; mean, sd²), element by element.

    :param y: the values
    :param mean: broadcast against them
    :param sd: likewise
    """
    return 0.5 * ((y - mean) / sd).square() + sd.log() + 0.5 * math.log(2 * math.pi)


def in_chunks(moments: Callable[[torch.Tensor], Moments], x: torch.Tensor, rows: int) -> Moments:
    """For a model whose memory grows with the rows that it takes at a time."""
    mean, epistemic, aleatoric = map(torch.cat, zip(*map(moments, x.split(rows)), strict=True))
    return mean, epistemic, aleatoric


def _sd(variance: torch.Tensor) -> torch.Tensor:
    return (variance + 1e-12).sqrt()  # whose gradient is finite at 0


def transitions_in(rows: torch.Tensor, dynamics: DynamicsModel) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """obs, action and next_obs, of rows of a model's pool."""
    obs, action, target = rows.tensor_split([dynamics.y_dim, dynamics.raw_dim], 1)
    if dynamics.absolute:
        return obs, action, target
    return obs, action, dynamics.circles(obs + target)
