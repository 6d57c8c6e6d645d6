"""The manual's Python and Cypher examples, run as written."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
import typer

import kg
import training
from kg.cli.main import app
from loaders import FeatureStore
from tests.support import give_embedding, write_dump, write_questions, write_visdial
from training.dialog.run import DialogRun

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def loaded(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    FeatureStore().import_files(write_visdial(tmp_path, name="train")[1], "coco")
    write_questions(tmp_path)
    return graph


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run_and_print(loaded, page, capsys):
    names = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(code, names)
        assert capsys.readouterr().out, code


def test_every_recipe_finds_something(loaded):
    recipes = blocks(ROOT / "docs" / "cypher.md", "cypher")
    assert len(recipes) > 5
    for query in recipes:
        assert loaded.cypher(query, write="MERGE" in query), query
    assert loaded.ground("guide dogs").concepts == ["/c/en/guide_dog"]


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_parses(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    for line in (line.removeprefix("./run ") for line in lines if re.match(r"(\./run )?kg (?!.*\.\.\.)", line)):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
        while hasattr(command, "get_command"):
            command = command.get_command(None, words.pop(0))
        assert command.make_context("kg", words).params, line


def test_the_reference_names_every_command_and_only_calls_that_exist(loaded):
    text = (ROOT / "docs" / "reference.md").read_text()
    assert all(f"`kg {name}" in text for name in typer.main.get_command(app).list_commands(None))
    owners = {
        "kg": kg,
        "training": training,
        "graph": loaded,
        "pinned": loaded.pin(),
        "store": FeatureStore(),
        "run": DialogRun,
    }
    calls = re.findall(rf"`({'|'.join(owners)})\.(\w+)`", text)
    assert len(calls) > 30
    assert [call for call in calls if not hasattr(owners[call[0]], call[1])] == []


@pytest.mark.parametrize(("page", "task"), [("visual-dialog", "dialog"), ("vqa", "vqa"), ("gans", "gan")])
def test_every_setting_is_in_the_manual(page, task):
    text = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in (page, "training"))
    fields = next(iter(import_module(f"training.{task}.settings").PRESETS.values())).__struct_fields__
    assert [name for name in fields if not re.search(rf"`(--|--set )?{name}\b", text)] == []
