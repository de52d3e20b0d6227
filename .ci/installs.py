"""Install the last commit from a wheel, an sdist and a git URL, each in a fresh environment, and use it as a user."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
GOAL_ENV = """
import gymnasium
gymnasium.register("Bits-v0", "stable_baselines3.common.envs:BitFlippingEnv", max_episode_steps=10)
"""
FAMILIES = {  # a short run of each
    "bonus": "MountainCar-v0 --steps 300",
    "go-explore": "MountainCar-v0 --strategy go-explore --steps 6000",
    "goals": "bits:Bits-v0 --algo dqn --strategy goals --steps 300",
    "thompson": "MountainCar-v0 --algo dqn --strategy hypermodel --steps 300",
    "noise": "Pendulum-v1 --strategy colored-noise --steps 300",
    "rollouts": "Pendulum-v1 --algo sac --strategy ensemble --steps 220",
    "policy-search": "Pendulum-v1 --algo policy-search --steps 200",
}


def run(folder: Path, *command: object) -> None:
    subprocess.run(list(map(str, command)), cwd=folder, env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)


def use(source: object, readme: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        project, programs = Path(name), Path(name) / "venv" / "bin"
        run(project, sys.executable, "-m", "venv", "venv")
        run(project, programs / "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
        (project / "wrappers.py").write_text("MINE = True\n")
        snippets = re.sub(r"\b\d+_000\b", "300", "\n".join(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)))
        checks = "from wrappers import MINE\nimport explore_plugins\nassert 'site-packages' in explore_plugins.__file__"
        (project / "main.py").write_text(f"{snippets}\n{checks}\n")
        run(project, programs / "python", "main.py")
        (project / "bits.py").write_text(GOAL_ENV)
        for family, arguments in FAMILIES.items():
            run(project, programs / "explore-plugins", "train", *arguments.split(), "--out", family, "--no-progress")
        assert (project / "bonus" / "explorer.pt").exists()
    print("works from", source, flush=True)


with tempfile.TemporaryDirectory() as scratch:
    clone = Path(scratch) / "clone"
    run(ROOT, "git", "clone", "--quiet", ROOT, clone)
    builder = Path(scratch) / "builder"  # not .venv, since CI has room for only one torch at a time
    run(clone, sys.executable, "-m", "venv", builder)
    run(clone, builder / "bin" / "pip", "install", "--constraint", "constraints.txt", "build")
    run(clone, builder / "bin" / "python", "-m", "build")
    for source in (*sorted((clone / "dist").iterdir()), f"git+{clone.as_uri()}"):
        use(source, (clone / "README.md").read_text(encoding="utf-8"))
