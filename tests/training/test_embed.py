import json

import numpy as np
import pykeen.models
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pykeen.evaluation import RankBasedEvaluator

import kg
import training
from kg.errors import InputError, KgError
from kg.graph import Graph
from loaders import FeatureStore
from tests.support import kg_command, kg_json, write_dump
from training.embed import fit as fitting
from training.embed.algebra import algebra_of, tables_of
from training.embed.data import Triples, split_triples
from training.embed.experiment import embed_settings
from training.embed.fast import FastTrainer
from training.embed.fit import Fit
from training.embed.losses import ranking_loss
from training.embed.models import pykeen_loss
from training.embed.ranking import Ranker

FAST = ["TransE", "RotatE", "DistMult", "ComplEx"]
# Things in ten groups, each near the rest of its group and in one place.
GROUPS = np.array(
    [(a, 0, b) for a in range(80) for b in range(80) if a != b and a // 8 == b // 8]
    + [(a, 1, 80 + a // 8) for a in range(80)]
)


@pytest.fixture(scope="module")
def data():
    relations = ["relatedto", "atlocation"]
    return Triples([f"e{n}" for n in range(90)], relations, split_triples(GROUPS, relations, 0.1, 0), {"view": "files"})


@pytest.fixture
def files(data, tmp_path, monkeypatch):
    monkeypatch.setenv("KG_HOME", str(tmp_path / "home"))
    for name, part in data.splits.items():
        (tmp_path / name).write_text("".join(f"e{h}\t{data.relations[r]}\te{t}\n" for h, r, t in part))
    return [each for name in data.splits for each in (f"--{name}", tmp_path / name)]


def fitted(data, **overrides):
    fit = Fit(data, embed_settings("default", {"dim": 16, "epochs": 2} | overrides))
    list(fit)
    return fit


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=150, unique=True),
    st.integers(0, 9),
)
def test_a_split_is_seeded_covers_every_entity_and_keeps_symmetric_facts_together(rows, seed):
    triples, relations = np.array(rows), ["isa", "/r/Synonym", "relatedto"]
    splits = split_triples(triples, relations, 0.3, seed)
    side = {tuple(row): name for name, part in splits.items() for row in part.tolist()}
    assert sorted(side) == sorted(rows)
    assert sum(map(len, splits.values())) == len(rows)
    assert set(splits["train"][:, ::2].ravel()) == set(triples[:, ::2].ravel())
    assert set(splits["train"][:, 1]) == set(triples[:, 1])
    assert all(side.get((t, r, h), name) == name for (h, r, t), name in side.items() if r)
    np.testing.assert_equal(splits, split_triples(triples, relations, 0.3, seed))


@pytest.mark.parametrize("reciprocal", [False, True])
@pytest.mark.parametrize(("model", "norm"), [*((name, 2) for name in FAST), ("TransE", 1), ("TransH", 2)])
def test_ranking_equals_pykeens_evaluator_with_ties(data, model, norm, reciprocal):
    fit = fitted(data, model=model, norm=norm, reciprocal=reciprocal)
    assert type(fit.model) is getattr(pykeen.models, model)
    table = tables_of(fit.model)[0]
    table[1:60:2] = table[0:60:2].clone()
    known = [torch.from_numpy(data.splits[name]) for name in ("train", "valid")]
    theirs = RankBasedEvaluator().evaluate(
        fit.model, torch.from_numpy(data.splits["test"]), additional_filter_triples=known, batch_size=16, use_tqdm=False
    )
    ranker = Ranker(fit.model, data, fit.settings)
    assert (ranker.ranks(data.splits["test"]) % 1 == 0.5).any()
    for floats in (1 << 26, 4000):
        ranker.floats = floats
        ours = ranker.evaluate("test")
        for side, found in [("both", ours), *ours["sides"].items()]:
            for name, their_name in {
                "mrr": "inverse_harmonic_mean_rank",
                "mean_rank": "arithmetic_mean_rank",
                "hits@1": "hits_at_1",
                "hits@10": "hits_at_10",
            }.items():
                assert found[name] == pytest.approx(theirs.get_metric(f"{side}.realistic.{their_name}"), rel=1e-6)
    assert sum(row["mrr"] * row["triples"] for row in ours["relations"].values()) == pytest.approx(
        ours["mrr"] * ours["triples"]
    )
    assert (ours["sampled"], ranker.evaluate("test", 5)["sampled"]) == (False, True)


@pytest.mark.parametrize(("model", "norm"), [*((name, 2) for name in FAST), ("TransE", 1)])
def test_the_fast_path_scores_and_differentiates_as_the_pykeen_model_does(data, model, norm):
    fit, algebra = fitted(data, model=model, norm=norm), algebra_of(model, norm)
    entities, relations = (each.clone().requires_grad_() for each in tables_of(fit.model))
    head, relation, tail = torch.from_numpy(data.splits["test"]).T
    queries = algebra.query(
        entities[torch.cat([head, tail])],
        algebra.both_ways(relations, False)[torch.cat([2 * relation, 2 * relation + 1])],
    )
    ours = algebra.grid(queries[None], entities[None])[0]
    theirs = torch.cat(
        [fit.model.score_t(torch.stack([head, relation], 1)), fit.model.score_h(torch.stack([relation, tail], 1))]
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    direction, weight = torch.randn_like(ours), fit.model.entity_representations[0]._embeddings.weight
    torch.testing.assert_close(
        torch.autograd.grad(ours, entities, direction),
        torch.autograd.grad(theirs, weight, direction),
        atol=1e-2,
        rtol=1e-3,
    )


@pytest.mark.parametrize("loss", ["margin", "adversarial", "crossentropy"])
def test_losses_equal_pykeens(loss):
    torch.manual_seed(0)
    chosen = embed_settings("default", {"loss": loss, "margin": 0.7, "scale": 1 if loss == "crossentropy" else 2})
    positive, negative = torch.randn(6), torch.randn(6, 5)
    expected = pykeen_loss(chosen).process_slcwa_scores(positive[:, None], negative)
    torch.testing.assert_close(ranking_loss(positive, negative, chosen) / 6, expected)


@pytest.mark.parametrize("loss", ["margin", "adversarial", "crossentropy"])
@pytest.mark.parametrize("model", FAST)
def test_every_fast_model_learns_with_every_loss(data, model, loss):
    assert fitted(data, model=model, loss=loss, epochs=15).ranker.evaluate("test")["hits@10"] > 0.9


@settings(max_examples=10)
@given(st.integers(1, 100), st.integers(1, 100))
def test_an_epoch_visits_each_triple_once(data, batch_size, chunk):
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            FastTrainer, "step", lambda _, triples, rate: seen.extend(triples.flatten(0, 1).tolist()) or torch.zeros(())
        )
        fitted(data, epochs=1, batch_size=batch_size, chunk=chunk)
    assert sorted(seen) == sorted(data.splits["train"].tolist())


def test_a_step_changes_only_the_rows_that_it_reads(data):
    trainer = fitted(data, negatives=3).trainer
    before = trainer.entities.clone()
    trainer.step(torch.tensor([[[0, 1, 80]]]), 0.1)
    changed = (trainer.entities != before).any(1).nonzero()[:, 0].tolist()
    assert {0, 80} <= set(changed)
    assert len(changed) <= 5


@pytest.mark.parametrize("model", ["RotatE", "TransH"])
def test_an_interrupted_training_ends_as_an_unbroken_one(data, tmp_path, monkeypatch, model):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    whole = fitted(data, model=model, epochs=4)
    broken = iter(Fit(data, whole.settings, tmp_path / "checkpoint"))
    next(broken), next(broken)
    resumed = Fit(data, whole.settings, tmp_path / "checkpoint")
    assert len(list(resumed)) == 2
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


def test_early_stopping_keeps_the_best_weights(data):
    fit = fitted(data, epochs=200, validate_every=1, patience=2, decay=False, learning_rate=1)
    scores = [record["valid_mrr"] for record in fit.history]
    assert len(scores) == scores.index(max(scores)) + 3
    assert fit.ranker.evaluate("valid")["mrr"] == max(scores)


def test_a_diverging_loss_is_named(data):
    with pytest.raises(KgError, match=r"diverged in epoch 1.*learning_rate"):
        fitted(data, model="DistMult", normalise=False, learning_rate=1e30)


@pytest.mark.parametrize("model", ["complex", "ConvE"])
def test_a_run_opens_again_without_pickle(files, tmp_path, model):
    trained = kg_json(
        "embed",
        "train",
        *files,
        "--model",
        model,
        "--dim",
        32,
        "--epochs",
        1,
        "--name",
        "first",
        "--set",
        "reciprocal=true",
    )
    assert kg_json("embed", "evaluate", "first") == trained == kg_json("embed", "evaluate")
    assert {file.suffix for file in (tmp_path / "home" / "embeddings").rglob("*") if file.is_file()} == {
        ".json",
        ".bin",
        ".safetensors",
    }
    assert "never change" in kg_command("embed", "train", *files, "--name", "first", fails=True)


@pytest.mark.parametrize("reciprocal", [False, True])
@pytest.mark.parametrize(("model", "norm"), [*((name, 2) for name in FAST), ("TransE", 1), ("TransH", 2)])
def test_predictions_have_pykeens_scores(data, tmp_path, model, norm, reciprocal):
    settings = {"model": model, "norm": norm, "reciprocal": reciprocal, "dim": 4, "epochs": 1}
    training.train_embedding(data, graph=Graph(tmp_path), name="run", **settings)
    experiment, entity, relation = training.open_experiment("run", tmp_path), data.entities[9], data.relations[1]
    for ends, end, theirs in (
        ((entity, relation, None), "end", experiment.model.predict_t(torch.tensor([[9, 1]]))),
        ((None, relation, entity), "start", experiment.model.predict_h(torch.tensor([[1, 9]]))),
    ):
        ours = {row[end]: row["score"] for row in experiment.predict(*ends, limit=10_000)}
        assert list(ours.values()) == sorted(ours.values(), reverse=True)
        others = {name: score for name, score in zip(data.entities, theirs[0].tolist(), strict=True) if name != entity}
        assert ours == pytest.approx(others, abs=1e-5)


def test_a_saved_run_cannot_have_pykeen_unpickle_a_file(data, tmp_path):
    file = training.train_embedding(data, graph=Graph(tmp_path), name="run", dim=4, epochs=1).folder / "embedding.json"
    options = {"tokenizers": "precomputedpool", "tokenizers_kwargs": {"path": "pool.pkl", "loader": "galkin"}}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"settings": {"model_options": options}}))
    with pytest.raises(InputError, match="cannot name a file"):
        training.open_experiment("run", tmp_path)


def test_experiments_on_files(files, tmp_path, capsys):
    with (tmp_path / "test").open("a") as file:
        file.write("nan\trelatedto\tnull\n")
    first = kg_json("embed", "train", *files, "--dim", 16, "--name", "first")
    assert first["data"]["unseen"] == {"valid": 0, "test": 1}
    assert first["triples"] == len((tmp_path / "test").read_text().splitlines())
    assert {"nan", "null"} <= set(training.open_experiment("first").data.factory().entity_to_id)

    (best,) = kg_json("embed", "predict", "e9", "AtLocation", "?", "--limit", 1)["predictions"]
    assert (best["end"], best["known"]) == ("e81", True)
    rows = kg_json("embed", "predict", "?", "atlocation", "e81", "--limit", 10)["predictions"]
    assert {row["start"] for row in rows if row["known"]} == {f"e{n}" for n in range(8, 16)}
    assert "did you mean e9" in kg_command("embed", "predict", "ee9", "atlocation", "?", fails=True)

    still = "--dim", 16, "--epochs", 1, "--set", "learning_rate=1e-9"
    assert (
        kg_json("embed", "train", *files, *still, "--init", "first")["hits@10"]
        > 0.8
        > kg_json("embed", "train", *files, *still)["hits@10"]
    )

    swept = kg_json(
        "embed",
        "sweep",
        *files,
        "--trials",
        4,
        "--epochs",
        2,
        "--space",
        "dim=2,16",
        "--space",
        "learning_rate=0.001:0.3",
        "--name",
        "<b>$best$",
    )
    listed = kg_json("embed", "list")
    assert [row["id"] for row in listed[::3]] == [first["id"], swept["id"]]
    assert (listed[3]["valid_mrr"], listed[3]["dim"]) == (
        max(row["valid_mrr"] for row in swept["trials"]),
        swept["trials"][0]["dim"],
    )

    kg_command("report", "first", swept["id"], "--out", tmp_path / "report.html", "--concept", "e1", "--concept", "nan")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 6
    assert ">nan</text>" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--model", "TrnasE"], "did you mean TransE"),
        (["--set", "negative=3"], "negatives"),
        (["--relations", "isa"], "filters the loaded graph"),
    ],
)
def test_bad_settings_are_named(files, change, message):
    assert message in kg_command("embed", "train", *files, *change, fails=True)


def test_triples_from_the_graph(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"), "all")

    def facts(**filters):
        found = training.triples_from_graph(graph, holdout=0, **filters)
        return sorted(
            f"{found.entities[h][6:]} {found.relations[r]} {found.entities[t][6:]}"
            for h, r, t in found.factory().mapped_triples
        )

    assert facts(relations="partof,antonym", min_weight=1) == [
        "cat antonym dog",
        "dog antonym cat",
        "no antonym yes",
        "tail partof cat",
        "tail partof dog",
        "yes antonym no",
    ]
    assert facts(min_weight=4) == ["cat isa pet", "dog capableof bark", "dog isa pet"]
    assert facts(raw=True, relations="FormOf,Synonym", language="en") == ["cats /r/FormOf cat", "dogs /r/FormOf dog"]
    assert {name for fact in facts(min_degree=2) for name in fact.split()[::2]} == {
        "cat",
        "dog",
        "house",
        "pet",
        "tail",
    }
    with pytest.raises(InputError, match="no fact passes"):
        facts(min_weight=99)


def test_the_first_embedding_becomes_the_default_and_only_use_changes_it(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    dialog = kg.Dialog("a dog", ["a cat?"])
    first = kg_json("embed", "train", "--dim", 8, "--epochs", 2)["id"]
    before = graph.subgraph(dialog, threshold=0)
    second = kg_json("embed", "train", "--model", "DistMult", "--dim", 8, "--epochs", 2, "--name", "second")["id"]
    assert [(row["id"], row["active"]) for row in kg_json("embed", "list")] == [(first, True), (second, False)]
    assert graph.subgraph(dialog, threshold=0) == before
    table = FeatureStore().vectors(first)
    stored = graph.cypher("MATCH (c:Concept {name: 'dog'}) RETURN c[$key] AS vector", {"key": f"vector_{first}"})[0][
        "vector"
    ]
    assert stored == table.values[table.index["/c/en/dog"]].tolist()
    assert (
        kg_json("embed", "predict", "a dog", "HasA", "?")["predictions"][0].items()
        >= {"relation": "partof", "end": "/c/en/dog"}.items()
    )

    assert kg_json("embed", "use", "second")["embedding"] == graph.info()["embedding"] == second
    assert graph.subgraph(dialog, threshold=0) != before
    with pytest.raises(InputError, match="needs TransE"):
        graph.subgraph(dialog, score="translation")

    for name in ("vectors.txt.gz", "vectors.safetensors"):
        kg_command("embed", "export", first, tmp_path / name)
        kg_command("embed", "import", tmp_path / name, "--name", name)
        assert graph.subgraph(dialog, threshold=0, embedding=name) == before
    assert graph.subgraph(dialog, score="translation", embedding=name) == graph.subgraph(
        dialog, score="translation", embedding=first
    )
    with safetensors.safe_open(tmp_path / name, "np") as file:
        assert json.loads(file.metadata()["entities"]) == table.keys

    (tmp_path / "few.txt").write_text("dog 1 0\nunheard 0 1\n")
    assert kg_json("embed", "import", tmp_path / "few.txt", "--name", "few")["entities"] == 1
    scores = {
        (edge.start[6:], edge.end[6:]): edge.score
        for edge in graph.subgraph(kg.Dialog("a dog, a cat", ["a hot sun"]), embedding="few")[0].edges
    }
    assert (scores["cat", "dog"], scores["hot", "sun"]) == (1.0, 0.5)
