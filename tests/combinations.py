"""Strategy × adapter × algorithm × observations × actions: every cell trains, or is refused by name.

The suite runs all pairs. ``make combinations`` runs the full product, and
``python -m tests.combinations`` writes docs/compatibility.md from the outcomes that both require.
"""

import random
from itertools import combinations, groupby, product
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from explore_plugins import available
from tests.helpers import ROOT

PAGE = ROOT / "docs" / "compatibility.md"
SPACES = {
    "Box": spaces.Box(-1, 1, (2,)),
    "Discrete": spaces.Discrete(3),
    "MultiDiscrete": spaces.MultiDiscrete([2, 3]),
    "MultiBinary": spaces.MultiBinary(2),
    "image": spaces.Box(0, 255, (1, 16, 16), np.uint8),
    "Dict": spaces.Dict({"place": spaces.Box(-1, 1, (2,)), "room": spaces.Discrete(3)}),
    "Tuple": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)]),
}
ACTIONS = list(SPACES)[:4]
OWN_LOOP = "no SB3"
# What each algorithm takes without us.
ACTIONS_OF = {
    **dict.fromkeys(["PPO", "A2C", "TRPO"], ACTIONS),
    "RecurrentPPO": ACTIONS[:3],
    "MaskablePPO": ACTIONS[1:],
    **{name: ["Discrete"] for name in ("DQN", "QRDQN")},
    **{name: ["Box"] for name in ("SAC", "TD3", "DDPG", "TQC", "CrossQ")},
    "ARS": ["Box", "Discrete"],
    OWN_LOOP: ACTIONS,
}
UNOBSERVABLE = [("ARS", "Dict"), ("CrossQ", "Dict"), ("RecurrentPPO", "MultiDiscrete")]
OFF_POLICY = ["DQN", "QRDQN", "SAC", "TD3", "DDPG", "TQC", "CrossQ"]
SB3 = [name for name in ACTIONS_OF if name != OWN_LOOP]
ADAPTERS = {  # the kind of strategy, and who can be handed it
    "BonusCallback": ("bonus", SB3),
    "VecExplorationBonus": ("bonus", SB3),
    "ExplorationBonus": ("bonus", [*SB3, OWN_LOOP]),
    "VectorExplorationBonus": ("bonus", [OWN_LOOP]),
    "thompson": ("posterior", SB3),
    "NoiseCallback": ("noise", SB3),
    "RolloutCallback": ("model", SB3),
    "ModelVecEnv": ("model", SB3),
    "PolicySearch": ("model", [OWN_LOOP]),
}


class Cell(NamedTuple):
    strategy: str
    adapter: str
    algorithm: str
    observations: str
    actions: str

    @property
    def refusal(self):
        """What the error must say, or None if the cell must train."""
        adapter, algorithm = self.adapter, self.algorithm
        if adapter == "BonusCallback" and algorithm == "ARS":
            return "ARS shows callbacks no transitions"
        if adapter == "thompson" and algorithm != "DQN":
            return f"serves DQN, not {algorithm}|unexpected keyword argument '(replay_buffer_class|exploration_)"
        if adapter == "NoiseCallback" and algorithm in ("DQN", "QRDQN", "TD3", "DDPG", "ARS"):
            return f"{algorithm} does not sample its actions"
        if adapter == "NoiseCallback" and self.actions not in ("Box", "Discrete"):
            return "Box or Discrete actions"
        if adapter == "RolloutCallback" and algorithm not in OFF_POLICY:
            return f"needs a replay buffer, which {algorithm} lacks"
        if adapter == "ModelVecEnv" and algorithm == "MaskablePPO":
            return "does not support action masking|Box observations"
        if ADAPTERS[adapter][0] == "model" and self.observations != "Box":
            return "Box observations"
        if adapter == "PolicySearch" and self.actions != "Box":
            return "continuous, bounded Box actions"
        return None


def every_cell():
    for adapter, (kind, algorithms) in ADAPTERS.items():
        for strategy, algorithm, observations in product(available(kind), algorithms, SPACES):
            if (algorithm, observations) not in UNOBSERVABLE and (observations != "Tuple" or algorithm == OWN_LOOP):
                yield from (Cell(strategy, adapter, algorithm, observations, a) for a in ACTIONS_OF[algorithm])


def pairs_of(cell):
    return set(combinations(enumerate(cell), 2))


def all_pairs(cells):
    """A few cells that hold every pair of values. A pair that can train is covered by a cell that trains."""
    cells, covered, chosen = random.Random(0).sample(cells, len(cells)), set(), []
    for refused in (False, True):
        waiting = [(cell, pairs_of(cell)) for cell in cells if bool(cell.refusal) == refused]
        for gain in range(10, 0, -1):
            for cell, pairs in waiting:
                if len(pairs - covered) >= gain:
                    covered |= pairs
                    chosen.append(cell)
    return sorted(chosen)


def page():
    rows = []
    for adapter, group in groupby(every_cell(), lambda cell: cell.adapter):
        offered = list(group)
        trained = [cell for cell in offered if not cell.refusal]
        assert {cell.strategy for cell in trained} == {cell.strategy for cell in offered}
        columns = []
        for axis in ("algorithm", "observations", "actions"):
            yes = list(dict.fromkeys(getattr(cell, axis) for cell in trained))
            no = [value for value in dict.fromkeys(getattr(cell, axis) for cell in offered) if value not in yes]
            offered = [cell for cell in offered if getattr(cell, axis) in yes]  # so that each refusal is named once
            columns.append(", ".join(yes) + (f". **Refused:** {', '.join(no)}" if no else ""))
        rows.append(f"| `{adapter}` | every {ADAPTERS[adapter][0]} | {' | '.join(columns)} |")
    table = "\n".join(rows)
    return f"""# Compatibility

<!-- Written by `python -m tests.combinations`. -->

Any choice from one row trains, wherever the algorithm itself takes those spaces. No SB3 algorithm takes a `Tuple`. What
is refused raises an error that names the cause, before the first step.

| adapter | strategies | algorithms | observations | actions |
|---|---|---|---|---|
{table}

**ARS gets a wrapper's bonus only [with no monitor beneath it](adapters.md#wrappers).**
rsl_rl and skrl have [their own table](adapters.md#rsl_rl-and-skrl), and the guides say what
[Go-Explore](go-explore.md#limits) and [`GoalCallback`](robots.md) serve.

The tests run every pair of these choices, and `make combinations` runs all {len(list(every_cell())):,} cells. A cell
shows that training runs and that the strategy takes part. What it learns is for the [benchmarks](benchmarks.md).
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
