"""The suite, with the runs that `explore-plugins suite` does. It needs the suite extra.

Each run adds a row to runs/suite.csv, and a run that has a row is not done again. Delete the rows that a change
outdates.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from common import FIRST_SEED, header, main, number, row
from quick_minigrid import QuickViews
from records import Record

from explore_plugins.integrations.studies.plan import Arm
from explore_plugins.integrations.studies.results import Result
from explore_plugins.integrations.studies.suite.folder import with_random_return
from explore_plugins.integrations.studies.suite.scores import Returns, TaskScore, suite_scores, task_scores
from explore_plugins.integrations.studies.suite.tasks import TASKS, SuiteTask
from explore_plugins.integrations.studies.workers.jobs import Job, Probe

RECORD = Record("suite")
SEEDS = int(os.environ.get("SEEDS", 5))
NO_HELP = [task for task in TASKS if task.solved_at is None]


def figures(result: Result) -> list[str]:
    warned = "; ".join(sentence.partition(":")[0] for sentence in result.log.advice)
    return [f"{result.final_mean():.5g}", f"{result.cpu_seconds:.0f}", warned]


def run(tasks: Sequence[SuiteTask], strategies: Sequence[str], seeds: int = SEEDS, **options: object) -> None:
    jobs = {}
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        for task in tasks:
            probe = QuickViews if task.needs == "minigrid" else Probe
            for arm in (Arm(task.env, task.algo, strategy, options) for strategy in strategies):
                jobs[task.name, arm.label, seed] = Job(task.conditions.settings(arm, seed, [arm]), probe)
    RECORD.fill(jobs, figures)


def auto() -> None:
    """none and auto, on every task"""
    run(TASKS, ["none", "auto"])


def no_harm() -> None:
    """three other bonuses, on the tasks that need no help"""
    run(NO_HELP, ["vime", "rnd", "e3b"])


def more_seeds() -> None:
    """twice the seeds, on the two tasks where the plain agent's own spread hides a loss of 10%"""
    tasks = [task for task in NO_HELP if task.name in ("lunar-lander", "inverted-pendulum")]
    run(tasks, ["none", "auto", "vime", "rnd", "e3b"], 2 * SEEDS)


def wrapper_no_harm() -> None:
    """auto as a wrapper, on PPO's tasks that need no help"""
    run([task for task in NO_HELP if task.algo == "ppo"], ["wrapper:auto"])


def wrapper() -> None:
    """auto as a wrapper, on all of PPO's tasks"""
    run([task for task in TASKS if task.algo == "ppo"], ["wrapper:auto"])


def release_1() -> None:
    """vime at the weight that was release 1's default"""
    run(TASKS, ["vime"], weight=0.3)


def recorded() -> Returns:
    returns = defaultdict(dict)
    for (task, strategy), finals in RECORD.by_arm("final_return").items():
        returns[task][strategy] = finals
    return returns


@cache
def scores() -> dict[tuple[str, str], TaskScore]:
    tasks = list(map(with_random_return, TASKS))
    return {(score.task, score.strategy): score for score in task_scores(tasks, recorded())}


def name_and_agent(task: SuiteTask) -> tuple[str, str]:
    return f"`{task.name}`" + r" \*" * task.held_out, task.algo.upper()


def mean_return(task: SuiteTask, strategy: str) -> str:
    if not (score := scores().get((task.name, strategy))):
        return ""
    return number(score.mean_return, ".2f" if abs(score.mean_return) < 10 else ",.0f")


def headline_table() -> None:
    """the README's"""
    header("task", "agent", "the reward is", "plain", "with `auto`")
    for task in TASKS:
        kind = "easy to find" if task in NO_HELP else "rare"
        row(*name_and_agent(task), kind, mean_return(task, "none"), mean_return(task, "auto"))


def exploration_table() -> None:
    """the tasks whose reward is hard to find"""
    header("exploration task", "agent", "none: return", "solved", "`auto`: return", "solved", "P(beats none)")
    for task in (task for task in TASKS if task not in NO_HELP):
        plain, auto = (scores()[task.name, strategy] for strategy in ("none", "auto"))
        cells = mean_return(task, "none"), f"{plain.solved:.0f}", mean_return(task, "auto"), f"{auto.solved:.0f}"
        row(*name_and_agent(task), *cells, f"{auto.beats_baseline:.2f}")


def summary_table() -> None:
    """over all tasks"""
    header(
        "strategy", "exploration tasks solved on 4 seeds of 5", "P(beats none) over all tasks, with its 95% interval"
    )
    for score in suite_scores([each for each in scores().values() if each.strategy in ("none", "auto")], recorded()):
        chance = f"{score.beats_baseline:.2f} ({score.low:.2f} to {score.high:.2f})" if score.strategy == "auto" else ""
        row(f"`{score.strategy}`", f"{score.solved} of {score.exploration_tasks}", chance)


def no_harm_table() -> None:
    """each return, and the share that it keeps of the plain agent's gain"""

    def cell(task: SuiteTask, strategy: str) -> str:
        if not (score := scores().get((task.name, strategy))):
            return ""
        kept = f"**{score.gain_kept:.1%}**" if score.harmed else f"{score.gain_kept:.0%}"
        return f"{mean_return(task, strategy)}, {kept}"

    strategies = ["auto", "vime", "rnd", "e3b", "wrapper:auto"]
    header("task", "agent", "seeds", "none", *(f"`{strategy}`" for strategy in strategies))
    for task in NO_HELP:
        seeds = scores()[task.name, "none"].seeds
        row(*name_and_agent(task), seeds, mean_return(task, "none"), *(cell(task, each) for each in strategies))


def other_forms_table() -> None:
    """the wrapper on the exploration tasks, and release 1's default"""
    header("task", "`wrapper:auto`", "`vime` at weight 0.3")
    for task in TASKS:
        wrapped = "" if task in NO_HELP else mean_return(task, "wrapper:auto")
        fixed = mean_return(task, "vime weight=0.3")
        if wrapped or fixed:
            row(f"`{task.name}`", wrapped, fixed)


def warnings() -> None:
    """task | strategy | seed | the warnings that it gave"""
    for each in RECORD.rows():
        if each["warnings"]:
            row(each["task"], each["strategy"], each["seed"], each["warnings"])


if __name__ == "__main__":
    tables = exploration_table, summary_table, no_harm_table, other_forms_table, headline_table
    main(auto, no_harm, more_seeds, wrapper_no_harm, wrapper, release_1, *tables, warnings)
