import io
import json
import sys
import warnings
from itertools import pairwise

import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

from explore_plugins import Explorer, PolicySearch, WorldModel
from explore_plugins.integrations.runs import folder
from explore_plugins.integrations.runs.driver import run_one
from explore_plugins.integrations.runs.settings import ALGORITHMS, RunSettings
from explore_plugins.plugins.registry import kinds

SHORT = "--steps 128 --agent n_steps=64 --agent policy_kwargs.net_arch=[8] --no-progress"


def test_list_shows_plugins_and_their_options(command):
    code, out, _ = command("list")
    assert code == 0
    for text in ("bonus:vime  Information gain", "normalizer:log-median", "model:bnn", "hidden=(32,)", "widths of"):
        assert text in out
    assert "bonus:l2" not in command("list vime")[1]


def test_check(command):
    assert command("check l2 --option hidden=[4]")[:2] == (0, "l2 passes every check\n")


def test_train_leaves_a_whole_run(command, tmp_path):
    code, out, _ = command(f"train CartPole-v1 --out a {SHORT} --option update_every=32 --option weight=0.5")
    assert code == 0
    assert "mean return" in out
    run = folder.read(tmp_path / "a")
    assert run.finished
    assert run.settings.options == {"update_every": 32, "weight": 0.5}
    assert run.versions["gymnasium"]
    assert run.episodes == run_one(run.settings).episodes
    assert all(episode.reward == episode.length for episode in run.episodes)
    assert PPO.load(tmp_path / "a" / "model.zip").num_timesteps == Explorer.load(tmp_path / "a" / "explorer.pt").steps
    assert (tmp_path / "a" / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a" / "vecnormalize.pkl").exists()


def test_train_with_a_posterior_and_with_a_model(command, tmp_path):
    common = "train CartPole-v1 --algo dqn --steps 250 --no-progress --agent policy_kwargs.net_arch=[8]"
    assert command(f"{common} --out a --strategy bootstrap --option n_heads=3 --agent n_steps=2")[0] == 0
    assert DQN.load(tmp_path / "a" / "model.zip").policy.q_values(np.zeros(4)).shape == (3, 2)
    assert command(f"{common} --out b --strategy ensemble --option model_steps=4 --option members=2")[0] == 0
    assert WorldModel.load(tmp_path / "b" / "dynamics.pt").dynamics.members == 2


@pytest.mark.parametrize(
    "rollout", ["moments --agent rollout_options.evaluations=2", "particles --agent rollout_options.updates=2"]
)
def test_train_by_policy_search(command, tmp_path, rollout):
    common = "train Explore/CartPoleSwingUp-v0 --algo policy-search --strategy gp --steps 30 --option fit_steps=5"
    assert command(f"{common} --out a --agent rollout={rollout}")[0] == 0
    run, agent = folder.read(tmp_path / "a"), PolicySearch.load(tmp_path / "a" / "search.pt")
    assert [episode.length for episode in run.episodes] == [trial.steps for trial in agent.history] == [25, 25]


@pytest.mark.parametrize("algo", [algo for algo in ALGORITHMS if algo != "policy-search"])
def test_every_algorithm_trains(algo):
    on_policy = algo in ("a2c", "ppo", "trpo", "recurrent-ppo", "maskable-ppo")
    agent = {"n_steps": 128} if on_policy else {} if algo == "ars" else {"buffer_size": 100, "learning_starts": 28}
    continuous = algo in ("crossq", "ddpg", "sac", "td3", "tqc")
    strategy = "none" if algo == "ars" else "vime"
    settings = RunSettings(
        "tests.helpers:Clock-v0", algo, strategy, 32, agent=agent, env_options={"continuous": continuous}
    )
    assert {episode.reward for episode in run_one(settings).episodes} == {5}


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1"])
def test_discrete_and_tuple_observations(command, env):
    assert command(f"train {env} --out a {SHORT}")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train Nowhere-v0 --out a", "Nowhere"),
        ("train CartPole-v1", "--out"),
        ("train CartPole-v1 --out a --algo pop", "choose from a2c"),
        ("train CartPole-v1 --out a --strategy vine", "bonus:vime"),
        ("train CartPole-v1 --out a --strategy vime --option sample=2", "its options are samples"),
        ("train CartPole-v1 --out a --option weight", "KEY=VALUE"),
        ("train CartPole-v1 --out a --agent gama=1", "PPO has no option 'gama'"),
        ("train CartPole-v1 --out a --steps 0", "at least 1"),
        ("train CartPole-v1 --out a --steps many", "--steps"),
        ("train CartPole-v1 --out a --algo sac", "only supports"),
        ("train CartPole-v1 --out a --algo maskable-ppo", "action masking"),
        ("train CartPole-v1 --out a --strategy none --option weight=1", "takes no options"),
        ("train CartPole-v1 --out a --option hidden={8}", "not JSON serializable"),
        ("train Pendulum-v1 --out a --algo ars", "use --strategy none"),
        ("train CartPole-v1 --out a --strategy bootstrap", "use --algo dqn"),
        ("train CartPole-v1 --out a --strategy bayes --algo dqn --agent exploration_final_eps=1", "sets the agent's"),
        ("train CartPole-v1 --out a --strategy ensemble", "needs an off-policy algorithm"),
        ("train Pendulum-v1 --out a --algo policy-search --strategy rnd", "needs a model as its --strategy"),
        ("train Pendulum-v1 --out a --algo policy-search --strategy gp --agent gamma=1", "its options are rollout"),
        ("check nothing", "unknown name 'nothing'"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, tmp_path, line, message):
    code, _, err = command(line)
    assert code != 0
    assert err.startswith("error: ")
    assert err.count("\n") == 1
    assert message in err
    assert not list(tmp_path.glob("a/*"))


def test_an_existing_run_is_never_overwritten(command, tmp_path):
    command(f"train CartPole-v1 --out a {SHORT}")
    before = {path: path.read_bytes() for path in (tmp_path / "a").iterdir()}
    code, _, err = command(f"train CartPole-v1 --out a {SHORT} --seed 1")
    assert code == 1
    assert "never overwritten" in err
    assert {path: path.read_bytes() for path in (tmp_path / "a").iterdir()} == before


def test_a_newer_run_folder_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": "explore-plugins/run", "version": 99}))
    with pytest.raises(ValueError, match="upgrade explore-plugins"):
        folder.read(tmp_path)


@pytest.mark.parametrize("kind", ["bonus", "posterior", "noise", "model"])
def test_list_says_what_each_strategy_is_for(command, kind):
    lines = command(f"list {kind}")[1].splitlines()
    purposes = [after for line, after in pairwise(lines) if line.startswith(kind)]
    assert len(set(purposes)) == len(purposes) > 0
    assert all(line.startswith("    for ") for line in purposes)


def test_list_shows_every_plugin_of_a_name_unless_the_kind_is_given(command):
    def shown(name):
        return {line.split()[0] for line in command(f"list {name}")[1].splitlines() if not line.startswith(" ")}

    assert shown("particles") == {"rollout:particles", "planner:particles"}
    assert shown("planner:particles") == {"planner:particles"}


def test_a_warning_shows_no_source(command):
    command("list vime")
    assert warnings.formatwarning("too weak", UserWarning, __file__, 1) == "warning: too weak\n"


def test_list_has_a_heading_for_each_kind(command):
    headings = [line for line in command("list")[1].splitlines() if line.startswith("==")]
    assert [heading.split()[1] for heading in headings] == [*(f"{kind}:" for kind in kinds()), "strategies"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env-option is_slippery=FALSE", "is_slippery takes true or false, not 'FALSE'"),
        ("--agent normalize_advantage=no", "normalize_advantage takes true or false"),
        ("--agent gamma=0,99", "gamma takes a number, not (0, 99)"),
        ("--agent policy_kwargs.activation_fn=ReLU", "activation_fn takes a class"),
        ("--n-envs 100000000", "at most 65,536 envs"),
        ("--map-features 0 16", "map_features must be below 16"),
    ],
)
def test_what_cannot_be_meant_is_refused(command, flags, message):
    code, _, err = command(f"train FrozenLake-v1 --out a {flags}")
    assert code == 1
    assert message in err


def test_a_run_folder_has_the_diagnostics(command, tmp_path):
    flags = (
        "--algo a2c --strategy wrapper:auto --steps 100 --option update_every=20 --map-features 1 0 --normalize-reward"
    )
    assert command(f"train MountainCar-v0 --out a {flags}")[0] == 0
    manifest = json.loads((tmp_path / "a" / "run.json").read_text(encoding="utf-8"))
    assert manifest["bonus"].startswith("auto(frontier")
    assert 0 < manifest["diagnostics"]["bonus_share"][-1][1] < 1
    assert (tmp_path / "a" / "diagnostics.png").exists()


def test_list_on_a_console_without_greek(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert command("list")[0] == 0
    assert b"bonus:vime" in console.buffer.getvalue()
