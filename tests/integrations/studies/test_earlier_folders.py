"""Runs, studies and suites of earlier releases go on, and no label holds runs of two rules."""

import csv
import json
import shutil
from dataclasses import asdict

import pytest

from explore_plugins import Explorer
from explore_plugins.integrations.runs import folder
from explore_plugins.integrations.runs.agent_run import make_run
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.runs.strategies import plugins_in
from explore_plugins.integrations.studies import compare, report, run_suite
from explore_plugins.integrations.studies.study import Study
from explore_plugins.integrations.studies.suite import reporting
from explore_plugins.plugins import registry
from explore_plugins.storage.folder_migrations import continued_settings
from tests.helpers import DATA

pytestmark = [
    pytest.mark.usefixtures("no_workers"),
    pytest.mark.filterwarnings("ignore:.*option fade has no effect"),
    pytest.mark.weight_may_rest,
]
BEGUN = "auto (begun in an earlier release)"
STORED = {"none": [0, 1], "bootstrap": [0, 1], "auto (earlier release)": [0], "l2 (earlier release)": [0, 1]}
GONE_ON = STORED | {BEGUN: [1], "auto": [0, 1], "l2": [0, 1]}


def run_begun_in(version, *given, **keywords):
    settings = asdict(RunSettings(*given, **keywords))
    return make_run(RunSettings(**continued_settings(settings, version, plugins_in)))


def copy_of(name, tmp_path):
    return shutil.copytree(DATA / name, tmp_path / name)


def command_of(name):
    return (DATA / f"{name}.txt").read_text(encoding="utf-8") + f" --out {name}"


def finished_seeds(study):
    report(study)
    seeds = {}
    with (study / "results.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            seeds.setdefault(row["strategy"], []).append(int(row["seed"]))
    return seeds


def result_files(study):
    return {path: path.read_bytes() for path in study.glob("runs/*/*.json")}


def results_by_label(study):
    return {runs.arm.label: runs.results for runs in Study.read(study).runs()}


def test_the_same_command_goes_on_with_a_study_of_release_2(command, tmp_path):
    study = copy_of("study-v2", tmp_path)
    before = result_files(study)
    assert finished_seeds(study) == STORED

    code, out, _ = command(command_of("study-v2"))
    assert code == 0
    assert "'earlier release' marks runs" in out
    assert finished_seeds(study) == GONE_ON
    after = result_files(study)
    assert before.items() <= after.items()
    runs = results_by_label(study)
    (resumed,) = runs[BEGUN]
    assert (resumed.resumed, resumed.log.steps, resumed.log.bonus) == (True, 40, "auto(vime, rnd)")
    today = make_run(RunSettings("CartPole-v1", "dqn", "auto")).explorer.description
    assert [(run.resumed, run.log.bonus) for run in runs["auto"]] == [(False, today)] * 2

    assert command(command_of("study-v2"))[0] == 0
    assert result_files(study) == after


def test_version_3_of_the_study_folder_opens_and_never_does_an_earlier_run_again(command, tmp_path):
    study = shutil.copytree(DATA / "study-v3", tmp_path / "study-v2")
    assert finished_seeds(study) == GONE_ON
    (study / "runs" / "CartPole-v1_dqn_l2_a8da095d" / "seed-1.json").unlink()
    code, out, _ = command(command_of("study-v2").replace("--seeds 2", "--seeds 3"))
    assert code == 0
    assert "not done yet" not in out
    seeds = finished_seeds(study)
    assert (seeds["l2 (earlier release)"], seeds[BEGUN], seeds["l2"]) == ([0], [1], [0, 1, 2])


def test_a_bonus_that_is_added_to_a_study_of_release_1_is_todays(tmp_path):
    study = copy_of("study-v1", tmp_path)
    shared = vars(Study.read(study).conditions)
    for _ in range(2):
        compare("CartPole-v1", study, algos="a2c", strategies="vime", vary={"hidden": [(4,)]}, seeds=1, **shared)
    assert finished_seeds(study) == {"none": [0], "vime hidden=[4]": [0]}
    (added,) = results_by_label(study)["vime hidden=[4]"]
    assert make_run(added.settings).explorer.definition()["weight"]["name"] == "auto"


@pytest.mark.parametrize("strategy", ["auto", "wrapper:auto", "hash-counts", "wrapper:rnd"])
def test_a_new_bonus_is_the_same_in_a_folder_of_any_version(strategy):
    first, today = (run_begun_in(version, "CartPole-v1", "a2c", strategy) for version in (1, 3))
    assert first.definitions()[-1] == today.definitions()[-1]


def test_a_study_whose_plugin_is_no_longer_installed_opens(tmp_path, monkeypatch):
    installed = registry.available
    monkeypatch.setattr(registry, "available", lambda kind: [name for name in installed(kind) if name != "l2"])
    assert finished_seeds(copy_of("study-v2", tmp_path)) == STORED


def test_a_suite_of_release_2_goes_on_and_shares_its_baseline(tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "suite_curves", lambda _: None)
    suite = copy_of("suite-v1", tmp_path)
    before = result_files(suite / "cart-pole")
    found = run_suite("auto", suite, tasks="cart-pole", seeds=1, progress=False)
    assert [(row.strategy, row.seeds) for row in found.rows] == [
        ("none", 1),
        ("auto (earlier release)", 1),
        ("auto", 1),
    ]
    assert "'earlier release' marks runs" in str(found)
    assert before.items() < result_files(suite / "cart-pole").items()


def test_train_goes_on_with_a_finished_run_of_release_2_that_has_fade(command, tmp_path):
    run = copy_of("run-v2-fade", tmp_path)
    weight = Explorer.load(run / "explorer.pt").weight
    assert "already saved" in command(command_of("run-v2-fade"))[1]
    for steps in (50, 60):
        assert command(command_of("run-v2-fade") + f" --steps {steps}")[0] == 0
    explorer = Explorer.load(run / "explorer.pt")
    assert (folder.read(run).steps, explorer.steps, explorer.weight) == (60, 60, weight)


def test_fade_is_dropped_at_any_depth_in_an_earlier_folder_and_refused_in_a_new_one():
    options = {"terms": {"rnd": {"normalizer_options": {"fade": 0, "window": 3}}}}
    with pytest.warns(UserWarning, match="fade has no effect"):
        run = run_begun_in(2, "CartPole-v1", "a2c", "sum", options=options)
    assert run.definitions()[-1]["options.terms.rnd.normalizer_options.window"] == "3"
    with pytest.raises(ValueError, match="no option 'fade'"):
        make_run(RunSettings("CartPole-v1", "a2c", "sum", options=options))


def test_version_3_of_the_run_folder_opens():
    run = folder.read(DATA / "run-v3")
    assert (run.finished, run.steps, folder.read_manifest(DATA / "run-v3")["begun_in"]) == (True, 40, 3)


def test_a_run_of_release_1_keeps_the_defaults_of_its_rollouts_its_posterior_and_its_search():
    rollouts = run_begun_in(1, "CartPole-v1", "dqn", "ensemble", options={"horizon": 2}).attachments["model"].callback
    assert (rollouts.ratio, rollouts.horizon, rollouts.world_model.outcomes.has_limits) == (0.9, 2, False)
    for version, is_former in ((1, True), (2, False)):
        policy = run_begun_in(version, "CartPole-v1", "dqn", "bootstrap+rnd").model.policy_kwargs
        assert (policy["posterior_options"]["prior_scale"] == 3) == is_former
        model = run_begun_in(version, "CartPole-v1", "dqn", "hypermodel").model
        assert (model.learning_rate, model.q_net.units, model.q_net.posterior.n_unrewarded) == (1e-4, None, 0)
    search = run_begun_in(1, "Pendulum-v1", "policy-search", "mlp", agent={"rollout_options": {"cut": False}})
    assert search.model.recipes["rollout"].options["learning_rate"] == 0.03


@pytest.mark.parametrize(("version", "max_updates"), [(1, 1), (2, 1), (3, 10)])
def test_rollouts_add_no_updates_to_a_run_of_an_earlier_release(version, max_updates):
    run = run_begun_in(version, "CartPole-v1", "dqn", "mlp+l2")
    assert run.attachments["model"].callback.max_updates == max_updates


def test_a_run_of_release_1_keeps_its_separate_envs():
    for version, count in ((1, 2), (2, 1)):
        run = run_begun_in(version, "Explore/SparseCartPoleSwingUp-v1", "a2c", "none", n_envs=2)
        assert len(set(map(id, run.envs.get_attr("unwrapped")))) == count


def test_rollouts_that_were_cut_by_held_out_data_go_on_under_a_label_of_their_own(tmp_path):
    options = {"rollout_options": {"tolerance": 2.0}, "update_every": 50}
    shared = {"algos": "dqn", "strategies": "mlp", "steps": 8, "seeds": 1, "eval_episodes": 0}
    compare("CartPole-v1", tmp_path, **shared)
    manifest = json.loads((tmp_path / "study.json").read_text(encoding="utf-8")) | {"version": 2, "begun_in": 2}
    (tmp_path / "study.json").write_text(json.dumps(manifest), encoding="utf-8")
    assert finished_seeds(tmp_path) == {"mlp": [0]}
    manifest["conditions"]["options"] = options
    (tmp_path / "study.json").write_text(json.dumps(manifest), encoding="utf-8")
    with pytest.warns(UserWarning, match="tolerance have no effect"):
        assert not compare("CartPole-v1", tmp_path, options=options, **shared).failures
    assert finished_seeds(tmp_path) == {"mlp (earlier release)": [0], "mlp": [0]}


def test_a_run_that_began_under_the_former_default_strategy_is_left_as_it_is(command, tmp_path):
    run = copy_of("run-v1", tmp_path)
    before = {path: path.read_bytes() for path in run.iterdir()}
    code, _, err = command("train CartPole-v1 --option hidden=[4] --out run-v1")
    assert (code, "pass --strategy vime" in err) == (1, True)
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_a_study_that_began_under_the_former_default_strategy_is_left_as_it_is(command, tmp_path):
    line = "compare CartPole-v1 --algo a2c --steps 5 --seeds 1 --eval-episodes 0 --out"
    assert command(f"{line} new")[0] == 0
    assert finished_seeds(tmp_path / "new") == {"none": [0], "auto": [0]}
    command(f"{line} old --strategy none,vime")
    path = tmp_path / "old" / "study.json"
    before = json.dumps(json.loads(path.read_text(encoding="utf-8")) | {"version": 2, "begun_in": 2})
    path.write_text(before, encoding="utf-8")
    code, _, err = command(f"{line} old")
    assert (code, "pass --strategy vime" in err, path.read_text(encoding="utf-8")) == (1, True, before)
    assert command(f"{line} old --strategy vime")[0] == 0
