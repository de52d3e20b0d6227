"""Does the README's first snippet, as printed, learn a task that it fails without the bonus?"""

import contextlib
import io
import re
from pathlib import Path

import numpy as np
from common import listed, main, row


def final_return(source: str, seed: int) -> float:
    names: dict = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(source.replace("seed=0", f"seed={seed}"), names)
    return float(np.mean([episode["r"] for episode in names["model"].ep_info_buffer][-10:]))


def snippet() -> None:
    """snippet | mean return of the last 10 episodes | by seed; seed 0 is the snippet as printed"""
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    printed = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0]
    without = "\n".join(line for line in printed.splitlines() if "ExplorationBonus" not in line)
    for label, source in (("as printed", printed), ("without its two lines", without)):
        returns = [final_return(source, seed) for seed in range(3)]
        row(label, f"{np.mean(returns):.1f}", listed(returns, ".1f"))


if __name__ == "__main__":
    main(snippet)
