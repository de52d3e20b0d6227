"""What does each dynamics model make of noise that is not Gaussian?"""

import gymnasium as gym
import numpy as np
from common import DOCS, main
from matplotlib.figure import Figure

from explore_plugins import Transitions, make_model

# The plot shows successors only, so no time goes on learning rewards and endings.
NO_OUTCOMES = {"reward": lambda obs, *_: obs[:, 0] * 0, "termination": lambda obs, *_: obs[:, 0] > np.inf}


def plot() -> None:
    """draws docs/models.png: each model's samples on two toy problems, after Depeweg et al. (2017)"""
    rng, n = np.random.default_rng(0), 2_000
    line, never = gym.spaces.Box(-np.inf, np.inf, (1,)), np.zeros((n, 1), bool)
    x, noise = rng.uniform(-2, 2, (n, 1, 1)), rng.standard_normal((n, 1, 1))
    problems = {
        "bimodal": 10 * np.where(rng.random(x.shape) < 0.5, np.sin(x), np.cos(x)) + noise,
        "heteroskedastic": 7 * np.sin(2 * x) + 3 * np.abs(np.cos(x)) * noise,
    }
    names = ["data", "mlp", "gp", "gaussian", "ensemble", "bnn", "latent-bnn", "cvae"]
    figure = Figure(figsize=(10, 8), layout="constrained")
    for part, (title, y) in zip(figure.subfigures(2), problems.items(), strict=True):
        part.suptitle(title, weight="bold")
        for axes, name in zip(part.subplots(2, 4, sharex=True, sharey=True).flat, names, strict=True):
            samples = y
            if name != "data":
                model = make_model(name, line, line, seed=0, absolute=True, **NO_OUTCOMES)
                model.fit(Transitions(x, x * 0, never * 0.0, y, never, never))
                samples = model.sample(x, x * 0)
            axes.plot(x.ravel(), samples.ravel(), ".", markersize=1.5, color="black" if name == "data" else "C0")
            axes.set(title=name, ylim=(-16, 16))
    figure.savefig(DOCS / "models.png", dpi=90)


if __name__ == "__main__":
    main(plot)
