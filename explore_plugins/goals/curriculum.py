"""Which goal each training episode pursues, after MEGA and OMEGA (Pitis et al. 2020)."""

from collections import deque
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from explore_plugins.go_explore.random_actions import RandomActions

from .density import distances, goal_scale, rarity
from .trip import Trip

_SAMPLE = 1_000  # achieved goals, from which a density is estimated
_CANDIDATES = 100  # of those, of which the rarest is the edge
_MISSES = 100  # edge goals that are remembered as not reached
_RECENT = 10  # episodes in a rate
_EDGE_SHARE = 0.25  # of the trips, once the task's goal is within reach
_JOINING_DISTANCE = 0.5  # of the goals' spread. A trail that passes no closer to the start shows no way from there
_STRIDES = (10, 25)  # the fewest and the most in an episode
_SHORTEST_STRIDE = 4


class Experience(Protocol):
    """The steps of the finished episodes in a replay buffer."""

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """At most so many steps."""

    def achieved(self, steps: np.ndarray) -> np.ndarray: ...

    def desired(self, steps: np.ndarray) -> np.ndarray: ...

    def trail(self, step: np.ndarray) -> np.ndarray:
        """The goals that a step's episode achieved, up to that step."""

    def episode_length(self, steps: np.ndarray) -> np.ndarray: ...

    def reaches(self, step: np.ndarray, goal: np.ndarray) -> bool:
        """Whether the env would reward a step for a goal."""


@dataclass
class _Episode:
    """One with no trip pursues the task's goal."""

    is_planned: bool = False
    is_reported: bool = True  # whether it was given to the task by lot, and so is a fair sample of the task's goals
    has_succeeded: bool = False
    trip: Trip | None = None


class Curriculum:
    """Sends episodes to the rarest achieved goals until the task's are among those, and from then on to the task's.

    :param task_share: the least share of episodes that are reported. It rises to the agent's rate of success in them
    """

    def __init__(self, action_space: gym.Space, task_share: float, seed: int) -> None:
        self.task_share = task_share
        self._rng = np.random.default_rng(seed)
        self._actions = RandomActions(action_space, self._rng)
        self._episodes: list[_Episode] = []  # of each env
        self._achieved: np.ndarray | None = None  # by each env, at the latest step
        self._misses: deque[np.ndarray] = deque(maxlen=_MISSES)
        self._successes: deque[bool] = deque(maxlen=_RECENT)  # of reported episodes
        self._arrivals: deque[bool] = deque(maxlen=_RECENT)  # of trips
        self._within_reach: deque[bool] = deque(maxlen=_RECENT)  # of the task's goals

    def start(self, achieved: np.ndarray, envs_were_reset: bool) -> None:
        """The episodes under way go on if the envs are where they were left."""
        if envs_were_reset or self._achieved is None or not np.array_equal(achieved, self._achieved):
            self._episodes = [_Episode() for _ in achieved]
            self._achieved = achieved.copy()

    def plan(self, achieved: np.ndarray, task_goals: np.ndarray, experience: Experience) -> None:
        """Decide on each episode that has just begun."""
        for env, episode in enumerate(self._episodes):
            if episode.is_planned:
                continue
            episode.is_planned = True
            if self._rng.random() < self._reported_share:
                continue
            steps = experience.sample(_SAMPLE, self._rng)
            if len(steps) > _CANDIDATES:
                episode.is_reported = False
                episode.trip = self._choose_trip(achieved[env], task_goals[env], steps, experience)

    @property
    def has_trips(self) -> bool:
        return any(episode.trip for episode in self._episodes)

    def goals(self, task_goals: np.ndarray) -> np.ndarray:
        """Those that the policy is shown."""
        goals = task_goals.copy()
        for env, episode in enumerate(self._episodes):
            if episode.trip:
                goals[env] = episode.trip.goal(task_goals[env])
        return goals

    def actions(self, policy_actions: np.ndarray) -> np.ndarray:
        """Those that the envs receive."""
        actions = np.array(policy_actions)
        for env, episode in enumerate(self._episodes):
            if episode.trip and episode.trip.random_action is not None:
                actions[env] = episode.trip.random_action
        return actions

    def step(self, achieved: np.ndarray, reached: np.ndarray, succeeded: np.ndarray, dones: np.ndarray) -> list[int]:
        """Take in a step of every env. Returns the envs whose episodes have ended, and are not to be reported.

        :param achieved: the new achieved goals, which where an episode has ended are those of the next one
        :param reached: whether each is the goal that the policy was shown
        :param succeeded: whether the step reached the task's goal
        """
        self._achieved = achieved.copy()
        unreported = []
        for env, episode in enumerate(self._episodes):
            episode.has_succeeded |= bool(succeeded[env])
            if dones[env]:
                self._end(episode)
                self._episodes[env] = _Episode()
                if not episode.is_reported:
                    unreported.append(env)
            elif episode.trip:
                episode.trip.advance(achieved[env], bool(reached[env]), self._actions)
        return unreported

    def metrics(self) -> dict[str, float]:
        rates = {"task_success": self._successes, "trip_success": self._arrivals, "within_reach": self._within_reach}
        known = {name: sum(outcomes) / len(outcomes) for name, outcomes in rates.items() if outcomes}
        return known | {"task_share": self._reported_share}

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "episodes": [asdict(episode) for episode in self._episodes],
            "achieved": self._achieved,
            "misses": list(self._misses),
            "successes": list(self._successes),
            "arrivals": list(self._arrivals),
            "within_reach": list(self._within_reach),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._episodes = [_restored(episode) for episode in state["episodes"]]
        self._achieved = state["achieved"]
        self._misses = deque(state["misses"], _MISSES)
        self._successes = deque(state["successes"], _RECENT)
        self._arrivals = deque(state["arrivals"], _RECENT)
        self._within_reach = deque(state["within_reach"], _RECENT)

    @property
    def _reported_share(self) -> float:
        return max(self.task_share, sum(self._successes) / max(1, len(self._successes)))

    def _choose_trip(
        self, start: np.ndarray, task_goal: np.ndarray, steps: np.ndarray, experience: Experience
    ) -> Trip | None:
        achieved = experience.achieved(steps)
        scale = goal_scale(achieved, experience.desired(steps))
        # A miss counts as a visit, so that a goal which was reached only by luck loses its appeal.
        crowd = np.concatenate([achieved[_CANDIDATES:], *(miss[None] for miss in self._misses)])
        rarities = rarity(achieved[:_CANDIDATES], crowd, scale)
        edge = steps[rarities.argmax()]
        nearest = steps[distances(task_goal, achieved, scale).argmin()]

        is_familiar = rarity(task_goal[None], crowd, scale)[0] <= rarities.max()
        is_within_reach = bool(is_familiar or experience.reaches(nearest, task_goal))
        self._within_reach.append(is_within_reach)
        stride = self._draw_stride(int(experience.episode_length(steps).max()))
        if not is_within_reach or self._rng.random() < _EDGE_SHARE:
            return Trip(experience.trail(edge), scale, stride, leads_to_task=False)

        trail = experience.trail(nearest)
        if distances(start, trail, scale).min() > _JOINING_DISTANCE:
            return None
        return Trip(trail, scale, stride, leads_to_task=True)

    def _draw_stride(self, episode_length: int) -> int:
        return max(_SHORTEST_STRIDE, round(episode_length / self._rng.uniform(*_STRIDES)))

    def _end(self, episode: _Episode) -> None:
        if episode.is_reported:
            self._successes.append(episode.has_succeeded)
        trip = episode.trip
        if trip is None:
            return
        has_arrived = trip.has_arrived or episode.has_succeeded  # since success may end an episode on the way
        self._arrivals.append(has_arrived)
        if not (has_arrived or trip.leads_to_task):
            self._misses.append(trip.trail[-1:].copy().squeeze(0))


def _restored(saved: dict[str, Any]) -> _Episode:
    episode = _Episode(**saved)
    if saved["trip"] is not None:
        episode.trip = Trip(**saved["trip"])
    return episode
