"""The manual's Python and Cypher examples, run as written."""

import re
from pathlib import Path

import pytest

from loaders import FeatureStore
from tests.support import give_embedding, write_dump, write_visdial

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
