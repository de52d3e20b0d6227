"""Do the examples for other libraries learn MountainCar, as printed? They need the sbx and torchrl extras.

Each run adds a row to runs/other_libraries.csv, and a run that has a row is not done again.
"""

import re
import subprocess
import sys
from pathlib import Path

from common import header, main, mean_and_seeds, row, seeds
from records import Record

RECORD = Record("other_libraries")
NAMES = ("ppo_on_tensors.py", "with_sbx.py", "with_torchrl.py")
ARMS = ("as printed", "at weight 0")
EXAMPLES = Path(__file__).parent.parent / "examples"


def final_return(source: str, seed: int) -> float:
    seeded = re.sub(r"(seed[=(])0", rf"\g<1>{seed}", source)
    printed = subprocess.check_output([sys.executable, "-c", seeded], text=True)
    return float(printed.split()[-1])


def mountain_car() -> None:
    """with the bonus and without"""
    for name in NAMES:
        printed = (EXAMPLES / name).read_text(encoding="utf-8")
        without = re.sub(r'("auto".*?)\)', r"\1, weight=0)", printed)
        for arm, source in zip(ARMS, (printed, without), strict=True):
            for seed in seeds(2):
                if not RECORD.has(key := (name, arm, seed)):
                    RECORD.add(key, [final_return(source, seed)], {"script": f"examples/{name}"})


def table() -> None:
    """the mean return of the last 50 episodes"""
    returns = RECORD.by_arm("final_return")
    header("example", *ARMS)
    for name in NAMES:
        row(f"`{name}`", *(mean_and_seeds(returns[name, arm]) for arm in ARMS))


if __name__ == "__main__":
    main(mountain_car, table)
