"""Do the examples for other libraries learn MountainCar, as printed? They need the sbx and torchrl extras."""

import re
import subprocess
import sys
from pathlib import Path

from common import FIRST_SEED, listed, main, row

EXAMPLES = Path(__file__).parent.parent / "examples"


def final_return(source: str, seed: int) -> float:
    seeded = re.sub(r"(seed[=(])0", rf"\g<1>{seed}", source)
    printed = subprocess.check_output([sys.executable, "-c", seeded], text=True)
    return float(printed.split()[-1])


def mountain_car() -> None:
    """example | mean return of the last 50 episodes, by seed | the same at weight 0, on the first seed"""
    for name in ("ppo_on_tensors", "with_sbx", "with_torchrl"):
        source = (EXAMPLES / f"{name}.py").read_text(encoding="utf-8")
        without = re.sub(r'("auto".*?)\)', r"\1, weight=0)", source)
        returns = [final_return(source, seed) for seed in range(FIRST_SEED, FIRST_SEED + 2)]
        row(name, listed(returns), f"{final_return(without, FIRST_SEED):.0f}")


if __name__ == "__main__":
    main(mountain_car)
