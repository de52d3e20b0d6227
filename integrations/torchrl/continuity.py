"""Where one step follows from another, in the batches that a transform is given."""

from collections import deque

import torch
from tensordict import TensorDictBase

from .agents import TRAJECTORY
from .layout import Layout

_REMEMBERED = 2**16  # broken trajectories


class Continuity:
    """Finds the resets that no ``done`` announced, and tells them from envs that take turns."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._latest: TensorDictBase | None = None  # what each env's latest step led to, (envs,)
        self._broken: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED)
        self.takes_turns = False  # whether a trajectory that was broken off has come back

    def follow(self, steps: TensorDictBase) -> torch.Tensor:
        """Where one of (steps, envs) does not start where the one before it ended, though that was not done."""
        led_to = steps["next"].select("done", *self._layout.obs_keys).update(steps.select(TRAJECTORY, strict=False))
        resets = torch.ones_like(led_to["done"]).reshape(steps.shape)
        if len(steps) > 1:
            resets[1:] = self._breaks(led_to[:-1], steps[1:])
            if resets[1:].float().mean() > 0.5:
                raise ValueError(
                    "these are not each env's steps in a row: give BonusTransform the collector's batches before "
                    "they are shuffled or turned into n-step returns, and add it to a replay buffer before that is "
                    "filled"
                )
        if self._latest is not None and self._latest.shape == steps.shape[1:]:
            resets[0] = self._breaks(self._latest, steps[0])
        self._latest = led_to[-1].clone()
        return resets

    def _breaks(self, before: TensorDictBase, after: TensorDictBase) -> torch.Tensor:
        breaks = self._layout.changed(before, after) & ~before["done"].reshape(before.shape)
        if breaks.any() and all(data.get(TRAJECTORY, None) is not None for data in (before, after)):
            self.takes_turns |= not set(self._places(after[breaks])).isdisjoint(self._broken)
            self._broken.extend(self._places(before[breaks]))
        return breaks

    def _places(self, data: TensorDictBase) -> list[tuple[int, float]]:
        """Each entry's trajectory and observation. A new collector uses the same numbers for other trajectories."""
        return list(zip(data[TRAJECTORY].tolist(), self._layout.checksums(data).tolist(), strict=True))
