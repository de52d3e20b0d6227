"""Turning a search's random path into a purposeful one, which shows what to do beside it too."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import create_empty_array

from ..simulators.rewindable import Rewindable, Snapshot
from ..torch_modes import in_default_modes
from ..trees import arrays_in, copied, map_arrays
from .demonstrations import Demonstration, is_vector, replayed
from .follower import Follower
from .random_actions import RandomActions
from .step_model import Step, StepModel
from .trails import Trajectory, action_list

_LEAST_LENGTH = 10  # steps
_MOST_FEATURES = 256
_STEPS_A_STEP = 20  # of the path, that the model is learned from
_MOST_MODEL_STEPS = 2_000
_BURST_STEPS = 10
_HOLD_STEPS = 4
_HORIZONS = (4, 12)  # for actions that show at once, and for a body with inertia
_PASSES = 3  # one with each horizon, and the rest with the better
_CLEAR_GAIN = 0.1  # that the longer horizon must bring, since its corrections are coarser
_EFFORT = 4  # times the path's length, after which a pass gives up
_LATER_EFFORT = 1.5  # once a pass has got through. No way is longer than this either
_CORRECTIONS = 16  # for each step
_CORRECTION_BYTES = 2**26  # of them all, beyond the first


class _Waypoint(NamedTuple):
    """A state on the way that the follower has taken."""

    snapshot: Snapshot
    state: np.ndarray
    place: int
    worth: float
    action: Any = None  # that led to it
    reward: float = 0.0


class _Features:
    """The features of an episode's vectors that its actions can move."""

    def __init__(self, demonstration: Demonstration) -> None:
        observations = demonstration.observations
        self._is_vector = [is_vector(rows) for rows in arrays_in(observations)]
        self.used = np.ptp(self._joined(observations), axis=0) > 0
        if demonstration.noise is not None:
            self.used &= self._joined(demonstration.noise) == 0

    def of(self, observations: Any) -> np.ndarray:
        return self._joined(observations)[..., self.used]

    def put_into(self, observations: Any, states: np.ndarray) -> Any:
        """A copy of an episode's observations, whose first rows have these features."""
        observations = copied(observations)
        joined = self._joined(observations)
        joined[: len(states), self.used] = states
        for rows in self._vectors(observations):
            rows[:], joined = np.split(joined, [rows.shape[1]], axis=1)
        return observations

    def _vectors(self, tree: Any) -> list[np.ndarray]:
        return [array for array, is_one in zip(arrays_in(tree), self._is_vector, strict=True) if is_one]

    def _joined(self, tree: Any) -> np.ndarray:
        return np.concatenate(self._vectors(tree), axis=-1)


@in_default_modes
def smoothed(
    env: Rewindable, demonstration: Demonstration, least_score: float, most_steps: int, rng: np.random.Generator
) -> Demonstration:
    """An episode that follows this one more directly, with corrections. If none earns ``least_score``, this one."""
    if not _can_smooth(env, demonstration.observations, len(demonstration)):
        return demonstration
    features = _Features(demonstration)
    model_steps = _model_steps(len(demonstration))
    end = env.steps + most_steps
    if not features.used.any() or model_steps + _pass_steps(len(demonstration)) > most_steps:
        return demonstration

    draws = RandomActions(env.action_space, rng)
    steps = list(islice(_steps_near(env, demonstration, features, draws), model_steps))
    usual_changes = np.abs([step.change for step in steps]).mean(0)
    if not (usual_changes > 0).all():  # a feature changes too seldom for the model to learn how
        return demonstration
    model = StepModel(steps, draws)

    def follower_of(episode: Demonstration, horizon: int) -> Follower:
        return Follower(model, features.of(episode.observations), horizon, overshoots=episode.terminated)

    best = demonstration
    best_horizon = None
    for attempt in range(_PASSES):
        horizon = _HORIZONS[attempt] if attempt < len(_HORIZONS) else best_horizon
        if horizon is None or env.steps + _pass_steps(len(best)) > end:
            break
        effort = _EFFORT if best_horizon is None else _LATER_EFFORT
        trajectory = _follow(env, follower_of(best, horizon), features, best, least_score, effort, draws)
        if trajectory is None or len(trajectory.actions) < _LEAST_LENGTH:
            continue
        least_gain = 0.0 if horizon == best_horizon else _CLEAR_GAIN
        if best_horizon is None or _gain(trajectory, best) > least_gain:
            best = replayed(env, trajectory)
            best_horizon = horizon
    if best_horizon is None:
        return demonstration

    follower = follower_of(best, best_horizon)
    corrections = []
    for _ in range(min(_CORRECTIONS, 1 + _CORRECTION_BYTES // best.nbytes)):
        slipped, actions = follower.corrections(rng)
        corrections.append((features.put_into(best.observations, slipped), actions))
    return replace(best, noise=demonstration.noise, corrections=corrections)


def steps_to_smooth(env: Rewindable, length: int) -> int:
    """Enough for an episode of this length, or 0 if it cannot be smoothed."""
    if not _can_smooth(env, create_empty_array(env.observation_space), length):
        return 0
    return _model_steps(length) + _PASSES * _pass_steps(length)


def _can_smooth(env: Rewindable, observations: Any, length: int) -> bool:
    parts = arrays_in(observations)
    is_small = sum(rows[0].size for rows in parts) <= _MOST_FEATURES
    return env.is_instant and is_small and any(map(is_vector, parts)) and length >= _LEAST_LENGTH


def _model_steps(length: int) -> int:
    return min(_STEPS_A_STEP * length, _MOST_MODEL_STEPS)


def _pass_steps(length: int) -> int:
    """With the replay of what it finds."""
    return (_EFFORT + 1) * length


def _gain(trajectory: Trajectory, over: Demonstration) -> float:
    """The share of the steps that it saves to a goal, or else the share by which its score is higher."""
    if over.terminated:
        return 1 - len(trajectory.actions) / len(over)
    size = np.abs(over.rewards - np.median(over.rewards)).sum()
    return (trajectory.score - over.score) / (size or 1.0)


def _steps_near(
    env: Rewindable, demonstration: Demonstration, features: _Features, draws: RandomActions
) -> Iterator[Step]:
    """Random steps from the episode's states."""
    path = features.of(demonstration.observations)
    while True:
        step = int(draws.rng.integers(len(demonstration)))
        env.restore(demonstration.snapshots[step])
        state = path[step]
        for action in islice(draws.held(_HOLD_STEPS, env.allowed), _BURST_STEPS):
            obs, _, terminated, truncated, _ = env.step(action)
            next_state = features.of(obs)
            yield Step(state, action, next_state - state)
            state = next_state
            if terminated or truncated:
                break


def _follow(
    env: Rewindable,
    follower: Follower,
    features: _Features,
    episode: Demonstration,
    least_score: float,
    effort: float,
    draws: RandomActions,
) -> Trajectory | None:
    """One pass. Where it gets no further or the episode ends badly, it mends the model, goes back and swerves."""
    assert episode.seed is not None
    rng = draws.rng
    env.restore(episode.snapshots[0])
    start = features.of(map_arrays(lambda rows: rows[0], episode.observations))
    way = [_Waypoint(episode.snapshots[0], start, *follower.locate(start, 0))]
    furthest = 0  # the index of the way's best waypoint
    record = -math.inf  # the worth of any, on this way or one that was given up
    setbacks = 0  # since that was set
    swerve: list[Any] = []
    for _ in range(int(effort * len(episode))):
        last = way[-1]
        if swerve:
            action = swerve.pop()
        else:
            [action] = action_list(follower.act(last.state, last.place)[None])
        action = env.allowed(action, rng)
        obs, reward, terminated, truncated, _ = env.step(action)
        state = features.of(obs)
        way.append(_Waypoint(env.save(), state, *follower.locate(state, last.place), action, float(reward)))
        if way[-1].worth > way[furthest].worth:
            furthest = len(way) - 1
        if way[-1].worth > record + 1:
            record = way[-1].worth
            setbacks = 0

        has_ended = terminated or truncated or len(way) > _LATER_EFFORT * len(episode)
        if has_ended and sum(waypoint.reward for waypoint in way) >= least_score:
            return _trajectory(episode.seed, way[1:], is_whole=terminated)
        waits_at_end = not episode.terminated and way[furthest].place >= len(episode) - follower.horizon
        is_stuck = len(way) - 1 - furthest > follower.horizon + len(swerve) and not waits_at_end
        if has_ended or is_stuck:
            setbacks += 1
            latest = pairwise(way[-2 * follower.horizon :])
            follower.model.mend([Step(one.state, then.action, then.state - one.state) for one, then in latest])
            furthest = max(min(furthest, len(way) - 2) - int(rng.integers(2 * setbacks + 1)), 0)
            del way[furthest + 1 :]
            env.restore(way[-1].snapshot)
            swerve = [draws.draw()] * int(rng.integers(1, follower.horizon + 1))
    return None


def _trajectory(seed: int, steps: list[_Waypoint], is_whole: bool) -> Trajectory:
    """As the search's own, one without costs stops at its last reward."""
    rewards = np.array([step.reward for step in steps])
    if not is_whole and rewards.min() >= 0:
        rewards = np.trim_zeros(rewards, "b")
    return Trajectory(seed, np.array([step.action for step in steps[: len(rewards)]]), rewards)
