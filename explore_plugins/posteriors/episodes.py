"""Acting on a posterior: one draw for many steps, or the members' vote."""

import numpy as np
import torch

from .base import Posterior
from .common import only_legal
from .progress import Progress

_HORIZONS = 5  # after which the discount has fallen below 1%
_LONGEST_HORIZON = 2_000


def horizon(gamma: float) -> float:
    """About how many steps a Q-function looks ahead."""
    return 1 / max(1 - gamma, 1 / _LONGEST_HORIZON)


def longest_draw(gamma: float) -> int:
    """The steps after which an episode gets a new draw, since the last has done what it set out to do."""
    return round(_HORIZONS * horizon(gamma))


class EpisodeDraws:
    """The Q-function that each env follows."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.draws = torch.zeros(0)
        self.ages = np.zeros(1, int)  # the steps that each draw has served

    def have_served(self, steps: int) -> np.ndarray:
        return self.ages >= steps

    def current(self, posterior: Posterior, envs: int, starting: np.ndarray | None) -> torch.Tensor:
        """The envs' draws, renewed for those that are ``starting`` an episode."""
        if len(self.draws) != envs:
            self._begin(envs)
            self.draws = self._renew(posterior, np.arange(envs))
        elif starting is not None and np.count_nonzero(starting):
            renewed = np.flatnonzero(np.broadcast_to(starting, envs))
            self.draws[renewed] = self._renew(posterior, renewed)
        self.ages += 1
        return self.draws

    def _begin(self, envs: int) -> None:
        self.ages = np.zeros(envs, int)

    def _renew(self, posterior: Posterior, envs: np.ndarray) -> torch.Tensor:
        self.ages[envs] = 0
        return posterior.draw(len(envs), self.generator)


class BoldDraws(EpisodeDraws):
    """Makes some draws bolder while the return has stalled."""

    totals: np.ndarray  # the reward that each env's draw has earned
    are_bold: np.ndarray

    def __init__(self, seed: int, progress: Progress) -> None:
        super().__init__(seed)
        self.progress = progress
        self.has_found_nothing = False
        self.pays_for_living = False
        self._begin(1)

    def pay(self, rewards: np.ndarray, has_found_nothing: bool = False, pays_for_living: bool = False) -> None:
        """Take in the rewards for the last actions."""
        self.totals = self.totals + rewards * (self.ages > 0)
        self.has_found_nothing = has_found_nothing
        self.pays_for_living = pays_for_living

    def _begin(self, envs: int) -> None:
        super()._begin(envs)
        self.totals = np.zeros(envs)
        self.are_bold = np.zeros(envs, bool)

    def _renew(self, posterior: Posterior, envs: np.ndarray) -> torch.Tensor:
        for env in envs[self.ages[envs] > 0]:
            self.progress.add(float(self.totals[env]), int(self.ages[env]), self.are_bold[env])
        self.totals[envs] = 0
        chance = 0.0
        if self.has_found_nothing or self.progress.has_stalled(self.pays_for_living):
            chance = posterior.bold_chance()
        draws = super()._renew(posterior, envs)
        are_bold = torch.rand(len(envs), generator=self.generator) < chance
        draws[are_bold] = posterior.bolder(draws[are_bold])
        self.are_bold[envs] = are_bold.numpy()
        return draws


def vote(values: torch.Tensor, legal: torch.Tensor | None = None) -> torch.Tensor:
    """(members, n, actions) -> the action that most members prefer. The mean value breaks a tie."""
    values = only_legal(values, legal)
    votes = torch.nn.functional.one_hot(values.argmax(-1), values.shape[-1]).sum(0)
    return values.mean(0).masked_fill(votes < votes.amax(-1, keepdim=True), -torch.inf).argmax(-1)


def disagreement(values: torch.Tensor) -> torch.Tensor:
    """(members, n, actions) -> the members' standard deviation, averaged over actions."""
    return values.std(0, correction=0).mean(-1)
