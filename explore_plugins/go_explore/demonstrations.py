"""Episodes that an agent can learn from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..simulators.rewindable import Rewindable, Snapshot
from ..trees import arrays_in, copied, join_arrays
from .random_actions import RandomActions
from .trails import Trajectory

_LEAST_COMPARED = 5  # steps
_STARTS = 8  # resets, whose range is about three standard deviations
_NOISE_SPREAD = 1.5  # times that of one episode, which shows only a part of a slow feature's range


@dataclass(frozen=True, eq=False)
class Demonstration:
    """One episode, as the env gave it.

    :param observations: with a row more than the actions: an array, or a dict of them
    :param actions: a row for each step
    :param rewards: the task's own
    :param terminated: whether the task ended at the last step
    :param seed: that of its reset. With it, practice can begin at the episode's states
    :param is_random: whether its actions were drawn at random, and only the whole episode was chosen
    :param noise: the spread of each feature that no action moves; the search fills it in
    :param snapshots: the saved states before its steps; likewise
    :param corrections: observations beside the episode's, with the actions that lead back to it; likewise
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool = False
    seed: int | None = None
    is_random: bool = False
    noise: Any = field(default=None, repr=False)
    snapshots: list[Snapshot] = field(default_factory=list, repr=False)
    corrections: list[tuple[Any, np.ndarray]] = field(default_factory=list, repr=False)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def score(self) -> float:
        """The sum of the rewards."""
        return float(np.sum(self.rewards))

    @property
    def nbytes(self) -> int:
        """Of its observations."""
        return sum(rows.nbytes for rows in arrays_in(self.observations))

    def plain(self) -> dict[str, Any]:
        """Its fields, but for the saved states."""
        return vars(self) | {"snapshots": []}

    def corrected(self) -> list["Demonstration"]:
        """Its corrections, in the form of episodes. They serve imitation alone, since no row leads to the next."""
        return [replace(self, observations=observations, actions=actions) for observations, actions in self.corrections]

    def repeats(self, other: "Demonstration") -> bool:
        """Whether the two are one episode, but for rounding.

        :param other: a recording, which may have been stored at a lower precision
        """
        if len(self) != len(other):
            return False
        matches = join_arrays(
            lambda pair: np.allclose(pair[0], pair[1], rtol=1e-4, atol=1e-5),
            [(self.observations, self.rewards), (other.observations, other.rewards)],
        )
        return all(arrays_in(matches))


def replayed(env: Rewindable, trajectory: Trajectory, rng: np.random.Generator | None = None) -> Demonstration:
    """What the actions give from the seed, up to the episode's end. Each state that is free to return to is saved.

    :param rng: for a throwaway episode, in which it replaces masked actions, and no state is saved
    """
    obs, _ = env.reset(trajectory.seed)
    observations = [copied(obs)]
    snapshots: list[Snapshot] = []
    rewards = []
    terminated = False
    actions = trajectory.actions
    for action in actions.tolist() if actions.ndim == 1 else actions:
        if rng:
            action = env.allowed(action, rng)
        elif env.is_instant or not snapshots:
            snapshots.append(env.save())
        obs, reward, terminated, truncated, _ = env.step(action)
        observations.append(copied(obs))
        rewards.append(float(reward))
        if terminated or truncated:
            break
    return Demonstration(
        observations=join_arrays(np.array, observations),
        actions=actions[: len(rewards)],
        rewards=np.array(rewards),
        terminated=bool(terminated),
        seed=trajectory.seed,
        snapshots=snapshots,
    )


def noise_spreads(env: Rewindable, demonstration: Demonstration, rng: np.random.Generator) -> Any:
    """The spread of each feature that no action moves, and 0 for the others. None if there is no such feature.

    An imitator would take noise for a clock, and a constant that each reset draws for a sign of this one episode.
    """
    if not any(map(is_vector, arrays_in(demonstration.observations))) or demonstration.seed is None:
        return None
    draws = RandomActions(env.action_space, rng)
    actions = np.array([draws.draw() for _ in range(len(demonstration))])
    twin = replayed(env, Trajectory(demonstration.seed, actions, demonstration.rewards), rng)
    if len(twin) < _LEAST_COMPARED:
        return None
    starts = join_arrays(np.array, [copied(env.reset(seed)[0]) for seed in rng.integers(2**31, size=_STARTS).tolist()])

    def spreads_of(arrays: list[np.ndarray]) -> np.ndarray:
        own, other, firsts = arrays
        if not is_vector(own):
            return np.zeros(1)
        is_unmoved = (own[: len(other)] == other).all(0)
        always_changes = (other[1:] != other[:-1]).all(0)
        spreads = np.select([always_changes, _is_constant(own)], [own.std(0), np.ptp(firsts, 0) / 3])
        return _NOISE_SPREAD * spreads * is_unmoved

    spreads = join_arrays(spreads_of, [demonstration.observations, twin.observations, starts])
    return spreads if any(each.any() for each in arrays_in(spreads)) else None


def with_other_noise(demonstration: Demonstration, rng: np.random.Generator, constants: bool) -> Demonstration:
    """A constant may be a goal, under which other rewards would be due. So those are drawn again only on request."""
    if demonstration.noise is None:
        return demonstration

    def redrawn(pair: list[np.ndarray]) -> np.ndarray:
        rows, spreads = pair
        if not spreads.any():
            return rows
        is_redrawn = spreads > 0
        if not constants:
            is_redrawn &= ~_is_constant(rows)
        fresh = rows.mean(0) + spreads * rng.standard_normal(rows.shape)
        return np.where(is_redrawn, fresh, rows).astype(rows.dtype)

    return replace(demonstration, observations=join_arrays(redrawn, [demonstration.observations, demonstration.noise]))


def _is_constant(rows: np.ndarray) -> np.ndarray:
    return np.ptp(rows, 0) == 0


def widen(statistics: Any, observations: np.ndarray) -> None:
    """Give a lesson's observations half the weight in running statistics, which have seen only where the agent was."""
    statistics.update_from_moments(observations.mean(0), observations.var(0), statistics.count)


def is_vector(rows: np.ndarray) -> bool:
    return rows.ndim == 2 and rows.dtype.kind == "f"
