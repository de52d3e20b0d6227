"""What does Go-Explore's search find alone, and at what cost? It needs the suite extra, and ale-py.

Each run adds a row to runs/go_explore_search.csv, and a run that has a row is not done again. TASKS in the environment
names those to run, SEEDS how many seeds, and BUDGETS the steps of the games. The last of those also bounds the
wait for ten times the cells.
"""

import gc
import os
import time
from collections.abc import Callable, Container
from itertools import islice

import go_explore_learning
import gymnasium as gym
import numpy as np
from common import DOCS, cpu_seconds, header, main, mean_and_seeds, number, row, seeds
from records import Record, chosen

from explore_plugins import GoExplore
from explore_plugins.go_explore.random_actions import RandomActions
from explore_plugins.integrations.exploring.history import History, Map
from explore_plugins.integrations.exploring.plot import plot_search
from explore_plugins.integrations.exploring.replays import replay
from explore_plugins.integrations.exploring.settings import SearchSettings

RECORD = Record("go_explore_search")
U_MAZE = [[1, 1, 1, 1, 1], [1, "r", 0, 0, 1], [1, 1, 1, 0, 1], [1, "g", 0, 0, 1], [1, 1, 1, 1, 1]]
ENVS = {
    "point-maze": (go_explore_learning.ENV, go_explore_learning.OPTIONS),
    "ant-maze": ("gymnasium_robotics:AntMaze_UMaze-v5", {"maze_map": U_MAZE, "continuing_task": False}),
    "adroit-door": ("gymnasium_robotics:AdroitHandDoorSparse-v1", {}),
    "montezuma": ("ale_py:ALE/MontezumaRevenge-v5", {}),
    "private-eye": ("ale_py:ALE/PrivateEye-v5", {}),
}
TITLES = {
    "point-maze": "PointMaze Large, corner to corner",
    "ant-maze": "AntMaze U, end to end",
    "adroit-door": "Adroit's door, sparse",
    "montezuma": "Montezuma's Revenge",
    "private-eye": "Private Eye",
}
GOALS = {"point-maze": 400_000, "ant-maze": 200_000, "adroit-door": 1_000_000}  # the most steps
GAMES = ("montezuma", "private-eye")
BUDGETS = ("500000", "5000000")
COSTS = ("point-maze", *GAMES)
ENOUGH = {("montezuma", BUDGETS[1]): 10_000}  # points, at which a search stops early
WARM_UP = 5_000  # steps
TURNS = 20  # of the search and the bare loop, so that a busy machine slows both alike
TURN_STEPS = 250


def settings_of(task: str, seed: int) -> SearchSettings:
    env, options = ENVS[task]
    return SearchSettings(env, 1, seed, options, [], {}, None)


def search_of(task: str, seed: int) -> GoExplore:
    env, options = ENVS[task]
    return GoExplore(gym.make(env, **options), seed=seed)


def runs(tasks: Container[str]) -> list[tuple[str, int]]:
    names = [task for task in chosen("TASKS", ENVS) if task in tasks]
    return [(task, seed) for seed in seeds(int(os.environ.get("SEEDS", 3))) for task in names]


def add(task: str, arm: str, search: GoExplore, figure: float, seconds: float) -> None:
    env, options = ENVS[task]
    figures = [figure, search.steps, len(search.archive), round(seconds)]
    RECORD.add((task, arm, search.seed), figures, {"env": env, "env_options": options})
    print(task, arm, search.seed, *figures, flush=True)


def goals() -> None:
    """steps to the first reward"""
    for task, seed in runs(GOALS):
        if not RECORD.has((task, "goal", seed)):
            start = time.process_time()
            search = search_of(task, seed)
            search.run(GOALS[task] - search.steps, until=lambda: bool(search.records.first_reward))  # noqa: B023
            add(task, "goal", search, search.records.first_reward or np.inf, time.process_time() - start)


def games() -> None:
    """the best episode's score, from pixels and with sticky actions, checked in a plain loop"""
    for task, seed in runs(GAMES):
        budgets = [budget for budget in chosen("BUDGETS", BUDGETS) if not RECORD.has((task, budget, seed))]
        start = time.process_time()
        search = search_of(task, seed)
        for budget in budgets:
            enough = ENOUGH.get((task, budget), np.inf)
            search.run(int(budget) - search.steps, until=lambda: search.records.best.score >= enough)  # noqa: B023
            seconds = time.process_time() - start
            add(task, budget, search, replay(settings_of(task, seed), search.best).trajectory.score, seconds)


def bare_loop(task: str) -> Callable[[], None]:
    """A turn of random actions, which are held as the search holds them, and drawn beforehand."""
    env_id, options = ENVS[task]
    env = gym.make(env_id, **options)
    env.reset(seed=0)
    held = RandomActions(env.action_space, np.random.default_rng(0)).held(8, lambda action, _: action)
    actions = iter(list(islice(held, TURNS * TURN_STEPS)))

    def turn() -> None:
        for action in islice(actions, TURN_STEPS):
            if any(env.step(action)[2:4]):
                env.reset()

    return turn


def added_share(task: str, search: GoExplore) -> float:
    turn = bare_loop(task)
    gc.collect()  # or one pass over all of torch's objects might fall in these few steps
    seconds = [(cpu_seconds(lambda: search.run(TURN_STEPS)), cpu_seconds(turn)) for _ in range(TURNS)]
    own, bare = np.sum(seconds, axis=0)
    return round(own / bare - 1, 3)


def costs() -> None:
    """the CPU time that the search adds to a bare loop of the env, and again with ten times the cells"""
    for task, seed in runs(COSTS):
        if RECORD.has((task, "later cost", seed)):
            continue
        start = time.process_time()
        search = search_of(task, seed)
        search.run(WARM_UP)
        share = added_share(task, search)
        if not RECORD.has((task, "cost", seed)):
            add(task, "cost", search, share, time.process_time() - start)
        cells = 10 * len(search.archive)
        search.run(int(chosen("BUDGETS", BUDGETS)[-1]), until=lambda: len(search.archive) >= cells)  # noqa: B023
        if len(search.archive) >= cells:
            add(task, "later cost", search, added_share(task, search), time.process_time() - start)


def goal_table() -> None:
    """the median, and each seed's"""
    header("task", "steps to the goal", "CPU seconds")
    steps, seconds = RECORD.by_arm("figure"), RECORD.by_arm("cpu_seconds")
    for task in GOALS:
        if steps[task, "goal"]:
            row(
                TITLES[task],
                mean_and_seeds(steps[task, "goal"], centre=np.median),
                number(np.median(seconds[task, "goal"])),
            )


def game_table() -> None:
    """the median, and each seed's"""
    header("game", "steps", "score of the best episode found", "CPU minutes")
    scores, steps, seconds = map(RECORD.by_arm, ("figure", "steps", "cpu_seconds"))
    for task, arm in sorted((key for key in scores if key[1].isdigit()), key=lambda key: (key[0], int(key[1]))):
        minutes = np.median(seconds[task, arm]) / 60
        taken = number(int(arm))
        if arm != BUDGETS[0]:
            taken = mean_and_seeds(steps[task, arm], centre=np.median)
        row(TITLES[task], taken, mean_and_seeds(scores[task, arm], centre=np.median), number(minutes, ".1f"))


def cost_table() -> None:
    """the median over the seeds"""
    header("task", "cells", "CPU time added to a bare loop")
    shares, cells = RECORD.by_arm("figure"), RECORD.by_arm("cells")
    for key in [(task, arm) for task in COSTS for arm in ("cost", "later cost") if shares[task, arm]]:
        row(TITLES[key[0]], number(np.median(cells[key])), number(np.median(shares[key]), ".0%"))


def picture() -> None:
    """docs/go-explore.png"""
    settings = settings_of("point-maze", 0)
    search = search_of("point-maze", 0)
    history = History()
    history.watch(search, Map(search.env.env, None))
    search.run(10_000, until=lambda: bool(history.note_progress(search)))
    title = TITLES["point-maze"]
    with (DOCS / "go-explore.png").open("wb") as file:
        plot_search(title, search.env.observation_space, history, replay(settings, search.best), file)


if __name__ == "__main__":
    main(costs, goals, games, goal_table, game_table, cost_table, picture)
