"""Brings the JSON of older folders of runs and studies up to the present format.

A folder keeps the version that it was ``begun_in``, so that the command that began it still means the same runs.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

from .recipes import with_former_defaults

Plain = dict[str, Any]
PluginsIn = Callable[[str], dict[str, str]]  # a strategy -> the name of each of its plugins, by kind

VERSION = 3  # of a run folder, a study folder, and a study's results
# The runs of a strategy that followed other rules before version 3 have arms of their own, with one of these origins.
EARLIER = "earlier release"
BEGUN_EARLIER = "begun in an earlier release"
ORIGINS = {
    EARLIER: "runs whose strategy had that release's rules and defaults. New runs go under the plain label.",
    BEGUN_EARLIER: "runs that keep their strategy's settings from then, and go on from a checkpoint by today's rules.",
}
BESIDE_EARLIER = "_v3"  # ends the folder's name of an arm whose earlier runs have the plain name
_ORIGIN_OF_FILE = {".json": EARLIER, ".checkpoint.zip": BEGUN_EARLIER, ".error.txt": EARLIER}
_SEARCH = "policy-search"
# Before version 3, the rollout and the planner that are called particles were one class.
_HELD_OUT_CUT = ["quantile", "tolerance"]
_PLANNING = ["n_particles", "updates", "learning_rate", "state_clip", "support_weight", "mean_only"]
_FORMER_SEARCH = {"controller": "rbf", "random_trials": 1, "random_scale": 1.0}  # which its trials now choose
_ADDED_TO_RUNS: Plain = {"cpu_seconds": 0.0, "first_reward": None, "diagnostics": {}, "definitions": {}}


def migrated_run(manifest: Plain, plugins_in: PluginsIn) -> Plain:
    """Of a ``run.json``."""
    if manifest["version"] == VERSION:
        return manifest
    manifest = _ADDED_TO_RUNS | manifest | _stored_settings(manifest["settings"], plugins_in)
    if "bonus" in plugins_in(manifest["settings"]["strategy"]):
        manifest["definitions"].pop("the strategy", None)  # the explorer's file holds the defaults that it had
    return manifest


def migrated_result(content: Plain, plugins_in: PluginsIn) -> Plain:
    """The result in a study's file of one run."""
    result = content["result"]
    if content["version"] == VERSION:
        return result
    return result | {"settings": _stored_settings(result["settings"], plugins_in)["settings"]}


def migrated_study(manifest: Plain, files: Iterable[PurePath], plugins_in: PluginsIn) -> Plain:
    """Of a ``study.json``, given the files of its runs. No file moves."""
    manifest = {"begun_in": 1, "definitions": {}, **manifest}
    is_earlier = manifest["version"] < VERSION
    stored = {(path.parent.name.rpartition("_")[2], path.name) for path in files}
    plan = []
    for entry in manifest["plan"]:
        arm = entry["arm"]
        if is_earlier and _followed_other_rules(manifest, arm, plugins_in(arm["strategy"])):
            manifest["definitions"] = _set_aside(manifest["definitions"], arm["strategy"])
            origins = {seed: _origin(stored, arm, seed) for seed in entry["seeds"]}
            for origin in dict.fromkeys(origins.values()):
                seeds = [seed for seed in origins if origins[seed] == origin]
                plan.append({"arm": arm | {"origin": origin}, "seeds": seeds})
        elif arm.get("origin"):  # whose runs cannot be done again, once they are deleted
            plan.append({"arm": arm, "seeds": [seed for seed in entry["seeds"] if _origin(stored, arm, seed)]})
        else:
            plan.append(entry)
    return manifest | {"plan": plan}


def continued_settings(settings: Plain, begun_in: int, plugins_in: PluginsIn) -> Plain:
    """What a command's settings mean in a folder of that version: all but a bonus keeps that version's defaults."""
    options = settings["options"]
    if begun_in < VERSION and _without(options, "normalizer", "log-median", ["fade"]) != options:
        warnings.warn("the normalizer's option fade has no effect, since a fixed weight no longer fades", stacklevel=2)
    if begun_in < VERSION and _without(options, "rollout", "particles", _HELD_OUT_CUT) != options:
        warnings.warn("the rollout's quantile and tolerance have no effect, since margin sets the cut", stacklevel=2)
    return _explicit(settings, begun_in, plugins_in)


def as_spelled(value: Any, version: int) -> Any:
    """Version 1 turned tuples into lists, and keys into strings."""
    return json.loads(json.dumps(value)) if version == 1 else value


def former_default_strategy(begun_in: int) -> str | None:
    return "vime" if begun_in < VERSION else None


def digest(arm: Plain) -> str:
    """What ends the name of an arm's folder, in every version."""
    identity = {key: arm[key] for key in ("env", "algo", "strategy", "varied")}
    return hashlib.sha256(json.dumps(as_spelled(identity, 1), sort_keys=True).encode()).hexdigest()[:8]


def _origin(stored: set[tuple[str, str]], arm: Plain, seed: int) -> str:
    """It is empty for a run that has no file."""
    for suffix, origin in _ORIGIN_OF_FILE.items():
        if (digest(arm), f"seed-{seed}{suffix}") in stored:
            return origin
    return ""


def _set_aside(definitions: Plain, strategy: str) -> Plain:
    """A strategy's definitions stay as a record, under other names, since its own now stands for today's."""
    own = f"the strategy {strategy},", f"the strategy {strategy} "
    others = {name: value for name, value in definitions.items() if not name.startswith(own)}
    return others | {f"earlier, {name}": value for name, value in definitions.items() if name not in others}


def _stored_settings(settings: Plain, plugins_in: PluginsIn) -> Plain:
    settings = dict(settings)
    begun_in = settings.pop("defaults_version", 1)
    return {"settings": _explicit(settings, begun_in, plugins_in), "begun_in": begun_in}


def _explicit(settings: Plain, begun_in: int, plugins_in: PluginsIn) -> Plain:
    if begun_in == VERSION:
        return settings
    settings = as_spelled(settings, begun_in)
    agent = _without(settings["agent"], "rollout", "particles", [*_HELD_OUT_CUT, "cut", "margin"])
    options = _without(settings["options"], "rollout", "particles", _HELD_OUT_CUT + _PLANNING)
    options = _without(options, "normalizer", "log-median", ["fade"])
    plugins = plugins_in(settings["strategy"])
    if "model" in plugins and settings["algo"] != _SEARCH:
        options = {"max_updates": 1} | options
    if settings["algo"] == _SEARCH:
        agent = _FORMER_SEARCH | agent
    if "posterior" in plugins:
        options = _former_thompson(plugins["posterior"], begun_in) | options
    if begun_in > 1:
        return settings | {"agent": agent, "options": options}
    if settings["algo"] == _SEARCH:
        planner = agent.get("rollout", "particles")
        agent["rollout_options"] = with_former_defaults("planner", planner, agent.get("rollout_options") or {})
    elif "model" in plugins:
        options = {"ratio": 0.9, "horizon": 5, "limits": False} | options
    if "model" in plugins:
        options = with_former_defaults("model", plugins["model"], options)
    return settings | {"agent": agent, "options": options, "vector_form": False, "one_hot_view": False}


def _former_thompson(posterior: str, begun_in: int) -> Plain:
    former = with_former_defaults("posterior", posterior, {"scale_rewards": False, "tune_dqn": False})
    if begun_in == 1:
        return former
    return {key: value for key, value in former.items() if key not in ("prior_scale", "prior_sd")}  # auto since 2


def _without(options: Any, kind: str, default: str, names: list[str]) -> Any:
    """These options of the default plugin of a kind, at any depth."""
    if not isinstance(options, dict):
        return options
    kept = {key: _without(value, kind, default, names) for key, value in options.items()}
    own = kept.get(f"{kind}_options")
    if kept.get(kind) in (None, default) and isinstance(own, dict):
        kept[f"{kind}_options"] = {key: value for key, value in own.items() if key not in names}
    return kept


def _followed_other_rules(manifest: Plain, arm: Plain, plugins: dict[str, str]) -> bool:
    """A bonus did, and so did rollouts that were cut by held-out data, as those of version 1 all were."""
    if "model" not in plugins or arm["algo"] == _SEARCH:
        return "bonus" in plugins
    options = {"shared": manifest["conditions"]["options"], "varied": arm["varied"]}
    names_the_cut = _without(options, "rollout", "particles", _HELD_OUT_CUT) != options
    return "bonus" in plugins or names_the_cut or manifest["begun_in"] == 1
