"""Every snippet in the README, the docs and the examples runs, at fewer steps. So do those of the earlier manuals."""

import ast
import doctest
import importlib
import inspect
import re
import shlex
import shutil
import sys

import nbclient
import nbformat
import pytest
from markdown.extensions.toc import slugify
from sb3_contrib import TRPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm

from explore_plugins import Explorer
from explore_plugins.integrations import cli
from explore_plugins.search.planners.moments import Moments
from explore_plugins.search.planners.particles import Particles
from tests import notebook
from tests.helpers import ROOT, modules

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SLOW_EXAMPLES = {"imagined_rollouts.py", "with_sbx.py"}
DATA = ROOT / "tests" / "data"
# The Python of the manuals of releases 1 and 2, by page. It lacks only the snippet that starts a Slurm cluster.
EARLIER_PAGES = sorted((DATA / "manuals").glob("*.md"))
UPGRADE_STEPS = {'"tolerance"': '"margin"'}
COUNTS = (
    r'(trials=|episodes=|seeds=|--seeds |gradient_steps=|iterations=|num_envs=|"updates": )\d+'  # which are cut to 1
)
pytestmark = pytest.mark.usefixtures("clean_registry", "no_workers")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setitem(Particles.__init__.__kwdefaults__, "updates", 3)
    monkeypatch.setitem(Moments.__init__.__kwdefaults__, "evaluations", 3)
    monkeypatch.setattr("explore_plugins.search.from_dataset._STAGES", (0.01, 0.01))
    monkeypatch.setattr("explore_plugins.search.from_dataset._NOISY", 1)  # which would choose 250 updates


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    for algorithm, changes in {PPO: {"n_steps": 384}, TRPO: {"n_steps": 384}, SAC: {"train_freq": 20}}.items():
        parameters = inspect.signature(algorithm).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty} | changes
        monkeypatch.setattr(algorithm.__init__, "__defaults__", tuple(defaults.values()))


@pytest.fixture(autouse=True)
def everything_that_trains_passes_an_update(monkeypatch):
    def collect(cls, method):
        def noted(self, *args, **keywords):
            if self not in found:
                found.append(self)
            return original(self, *args, **keywords)

        found, original = [], getattr(cls, method)
        monkeypatch.setattr(cls, method, noted)
        return found

    def update_and_note(self, *args):
        update(self, *args)
        if self.metrics["score_median"] or self.metrics["bonus_std"]:
            scored.append(self)

    update, scored = Explorer._update, []
    monkeypatch.setattr(Explorer, "_update", update_and_note)
    monkeypatch.setitem(Explorer.__init__.__kwdefaults__, "update_every", 64)
    agents, explorers = collect(BaseAlgorithm, "_setup_learn"), collect(Explorer, "_take")
    yield
    assert all(
        agent._n_updates for agent in agents if agent.num_timesteps >= 300 > getattr(agent, "learning_starts", 0)
    )
    assert all(explorer in scored for explorer in explorers if explorer.steps >= 300)


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def shortened(source):
    """Numbers of steps are the ones written with an underscore."""
    return re.sub(COUNTS, r"\g<1>1", re.sub(r"\b\d+_\d00\b", "300", source))


def run(snippets, path):
    names = {"__name__": "__main__"}
    for snippet in snippets:  # a page's snippets build on each other
        exec(compile(shortened(snippet), str(path), "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_snippets(page):
    run(blocks(page, "python"), page)


def upgraded(snippet):
    for old, new in UPGRADE_STEPS.items():
        snippet = snippet.replace(old, new)
    return snippet


def read_by(statements):
    nodes = [node for statement in statements for node in ast.walk(statement)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def bound_by(statements):
    """But for imports."""
    names = set()
    for statement in statements:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            names.add(statement.name)
        else:
            names |= {
                node.id
                for node in ast.walk(statement)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            }
    return names


def untested(snippets):
    """Those that today's manual lacks, and those that use what one of them made."""
    today = {snippet for page in PAGES for snippet in blocks(page, "python")}
    found = set()
    made = set()
    for snippet in snippets:
        statements = ast.parse(snippet).body
        if snippet not in today or made & read_by(statements):
            found.add(snippet)
            made |= bound_by(statements)
    return found


def with_what_they_need(wanted, snippets):
    """Of a snippet that is neither wanted nor built on, only the imports remain."""
    needed = set()
    kept = []
    for snippet in reversed(snippets):
        statements = ast.parse(snippet).body
        registers_an_env = "gym.register(" in snippet  # which later snippets name in a string
        if snippet in wanted or registers_an_env or needed & bound_by(statements):
            kept.append(snippet)
            for statement in reversed(statements):
                needed -= bound_by([statement])
                needed |= read_by([statement])
        else:
            kept += [ast.unparse(each) for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
    return kept[::-1]


@pytest.mark.parametrize("page", EARLIER_PAGES, ids=lambda page: page.name)
def test_the_earlier_manuals_still_run(page):
    shutil.copytree(DATA / "run-v2", "runs/a")  # which a snippet evaluates
    snippets = [upgraded(snippet) for snippet in blocks(page, "python")]
    run(with_what_they_need(untested(snippets), snippets), page)


@pytest.mark.parametrize(("old", "new"), UPGRADE_STEPS.items())
def test_each_upgrade_step_is_used_and_is_in_the_changelog(old, new):
    assert any(old in snippet for page in EARLIER_PAGES for snippet in blocks(page, "python"))
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert any(old in line and new in line for line in changelog.splitlines())


def test_the_notebook_is_the_tutorial_and_runs_in_jupyter():
    stored = nbformat.read(notebook.PATH, as_version=4)
    assert stored.cells == notebook.tutorial().cells, "run python -m tests.notebook"
    for cell in stored.cells:
        cell.source = shortened(cell.source)
    done = nbclient.execute(stored)
    assert "auto(frontier)" in str([cell.get("outputs") for cell in done.cells])


def commands():
    scripts = [block.replace("\\\n", " ") for page in PAGES for block in blocks(page, "sh")]
    return [line for script in scripts for line in script.splitlines() if line.startswith("explore-plugins")]


@pytest.mark.parametrize("line", commands())
def test_command_lines(line, monkeypatch):
    steps = 1 if "policy-search" in line else 300
    line = shortened(re.sub(r"--steps \d+", f"--steps {steps}", line))
    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    with pytest.raises(SystemExit) as exit_:
        cli.main()
    assert not exit_.value.code


def examples():
    for path in EXAMPLES:
        marks = [pytest.mark.combinations] if path.name in SLOW_EXAMPLES else []
        yield pytest.param(path, marks=marks, id=path.name)


@pytest.mark.parametrize("example", list(examples()))
def test_examples(example, capsys):
    run([example.read_text(encoding="utf-8")], example)
    assert capsys.readouterr().out


def test_docstring_examples():
    results = [doctest.testmod(importlib.import_module(name)) for name in modules().values()]
    assert sum(result.attempted for result in results) > 10
    assert not sum(result.failed for result in results)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """mkdocs checks the pages in docs/ too, but not the others."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [slugify(heading, "-") for heading in headings]
