"""Does the README's first snippet, as printed, learn a task that it fails without the bonus?"""

import contextlib
import io
import re
from pathlib import Path

import numpy as np
from common import FIRST_SEED, listed, main, row
from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent


def episodes(source: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The step at which each training episode ended, and its return."""
    names: dict = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(source.replace("seed=0", f"seed={seed}"), names)
    ask = names["model"].get_env().env_method
    return np.cumsum(ask("get_episode_lengths")[0]), np.array(ask("get_episode_rewards")[0])


def snippet() -> None:
    """snippet | mean return of the last 10 episodes | by seed, of which 0 is as printed; draws docs/readme.png"""
    printed = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[0]
    without = printed.replace(', callback=BonusCallback("auto")', "")
    figure = Figure(figsize=(7, 2.4), layout="constrained")
    axes = figure.add_subplot(xlabel="steps of PPO on MountainCar-v0, 3 seeds", ylabel="return, over 10 episodes")
    for label, source, colour in (("with the callback", printed, "C0"), ("without", without, "C3")):
        finals = []
        for seed in range(FIRST_SEED, FIRST_SEED + 3):
            steps, returns = episodes(source, seed)
            smooth = np.convolve(returns, np.full(10, 0.1), "valid")
            axes.plot(steps[9:], smooth, color=colour, label=label if seed == FIRST_SEED else None)
            finals.append(smooth[-1])
        row(label, f"{np.mean(finals):.1f}", listed(finals, ".1f"))
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "readme.png", dpi=100)


if __name__ == "__main__":
    main(snippet)
