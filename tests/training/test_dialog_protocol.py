"""The models by name, both decoders, submissions, dense annotations, a user's own GNN and the report."""

import gzip
import json
import shutil
import zipfile

import numpy as np
import pytest

import training
from encoders.dialog.model import MODELS
from kg.errors import InputError
from loaders import FeatureStore, GraphBatcher, VisDial
from tests.support import give_embedding, kg_command, kg_json, region_line, write_dump, write_visdial
from tests.test_docs import ROOT, blocks
from training.report.compare import paired_difference

TINY = {"preset": "small", "width": 8, "word_width": 4, "batch_size": 6, "epochs": 1}


@pytest.fixture(scope="module")
def files(module_graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    module_graph.load(write_dump(folder / "dump.csv"))
    give_embedding(module_graph)
    dialogs, regions = write_visdial(folder)
    FeatureStore().import_files(regions, "regions")
    return dialogs, dialogs, "regions"


@pytest.mark.parametrize(("model", "decoder"), list(zip(MODELS, ["disc", "gen"] * 6, strict=True)))
def test_every_model_trains_opens_and_chats(files, tmp_path, model, decoder):
    precision = "bf16" if "ga" in model or model in ("hre", "kbgn-mp", "kbgn-rgcn") else "full"
    trained = training.train_dialog(*files, tmp_path, model=model, decoder=decoder, precision=precision, **TINY)
    run = training.open_run(tmp_path)
    assert run.evaluate() == trained
    assert list(tmp_path.glob("tensorboard/events.*"))
    conversation = training.Chat(run).about("3", "a dog in a park")
    assert conversation.ask("is there a cat").answer
    assert bool(conversation.ask("what is it").facts) == bool(MODELS[model])


@pytest.mark.parametrize(("tuned", "decoder"), [(False, "disc"), (True, "gen")])
def test_a_run_holds_its_text_encoder(files, models, tmp_path, tuned, decoder):
    encoder = shutil.copytree(models["text"], tmp_path / "encoder")
    options = {"text_encoder": str(encoder), "tune_text": tuned, "decoder": decoder, "steps": 2, "echo": True}
    trained = training.train_dialog(*files, tmp_path / "run", **TINY, **options)
    shutil.rmtree(encoder)
    assert training.evaluate_dialog(tmp_path / "run") == trained


def test_the_generative_decoder_learns_to_say_the_answer(store, tmp_path):
    dialogs, regions = write_visdial(tmp_path, 40)
    content = json.loads(dialogs.read_text())
    for turn in (turn for dialog in content["data"]["dialogs"] for turn in dialog["dialog"]):
        turn.update(answer=turn["question"] % 2 * 2, answer_options=[0, 1, 2, 3], gt_index=turn["question"] % 2 * 2)
    dialogs.write_text(json.dumps(content))
    store.import_files(regions, "regions")
    options = {"model": "late-fusion", "decoder": "gen", "width": 32, "word_width": 16, "epochs": 25, "batch_size": 10}
    options |= {"learning_rate": 0.02, "validate_every": 0}
    assert training.train_dialog(dialogs, dialogs, "regions", tmp_path / "run", **TINY | options)["mrr"] == 1
    truths = [content["data"]["answers"][t["answer"]] for d in content["data"]["dialogs"] for t in d["dialog"]]
    for beam in (1, 3):
        kg_command("predict", tmp_path / "run", "--data", dialogs, "--beam", beam, "--out", tmp_path / "said.json")
        assert [each["answer"] for each in json.loads((tmp_path / "said.json").read_text())] == truths


def test_the_official_files_from_training_to_a_submission(store, public_data, tmp_path):
    folder = public_data / "visdial"
    val, test = (folder / f"visdial_1.0_{name}.json.gz" for name in ("val_subset", "test_first50"))
    dense, run, out = folder / "visdial_1.0_val_dense_annotations_subset.json", tmp_path / "run", tmp_path / "out.json"
    held, hidden = (json.loads(gzip.decompress(each.read_bytes()))["data"]["dialogs"] for each in (val, test))
    lines = (region_line(each["image_id"], [[0, 0, 9, 9]], [[1, 2]]) for each in held + hidden)
    (tmp_path / "regions.tsv").write_text("".join(lines))
    store.import_files(tmp_path / "regions.tsv", "regions")
    with zipfile.ZipFile(tmp_path / "val.zip", "w") as archive:
        archive.writestr("visdial_1.0_val.json", gzip.decompress(val.read_bytes()))
    options = TINY | {"model": "memory", "batch_size": 32, "learning_rate": 0.02}
    trained = training.train_dialog(tmp_path / "val.zip", val, "regions", run, dense=dense, **options)

    kg_command("predict", run, "--data", val, "--out", out)
    ranks = {(each["image_id"], each["round_id"]): each["ranks"] for each in json.loads(out.read_text())}
    true = [ranks[d["image_id"], t][turn["gt_index"]] for d in held for t, turn in enumerate(d["dialog"], 1)]
    assert np.mean(1 / np.array(true)) == pytest.approx(trained["mrr"])
    gains = []
    for each in json.loads(dense.read_text()):
        relevance, cut = each["gt_relevance"], np.count_nonzero(each["gt_relevance"])
        ours = sum(
            r / np.log2(1 + n)
            for r, n in zip(relevance, ranks[each["image_id"], each["round_id"]], strict=True)
            if n <= cut
        )
        gains.append(ours / sum(r / np.log2(2 + n) for n, r in enumerate(sorted(relevance, reverse=True))))
    assert np.mean(gains) == pytest.approx(trained["ndcg"])

    kg_command("predict", run, "--data", test, "--out", out)
    ours, real = (json.loads(each.read_text()) for each in (out, folder / "vdbert_test_ranks_first50.json"))
    assert all(each.keys() == real[0].keys() and sorted(each["ranks"]) == list(range(1, 101)) for each in ours)
    assert {(each["image_id"], each["round_id"]) for each in ours} == {
        (each["image_id"], each["round_id"]) for each in real
    }

    tuning = "train", "dialog", "--start", run, "--train", val, "--train-dense", dense, "--val", val, "--dense", dense
    assert kg_json(*tuning, "--set", "learning_rate=0.02", "--out", tmp_path / "tuned")["ndcg"] > trained["ndcg"] + 0.02
    assert "width cannot change" in kg_command(*tuning, "--set", "width=4", "--out", tmp_path / "x", fails=True)


def test_the_manuals_own_gnn_plugs_in_and_a_run_never_loads_it_by_itself(files, tmp_path):
    code = next(each for each in blocks(ROOT / "docs" / "visual-dialog.md", "python") if "class MyGNN" in each)
    (tmp_path / "my_gnn.py").write_text(code)
    gnn, data = f"{tmp_path / 'my_gnn.py'}:MyGNN", ("--train", files[0], "--val", files[0], "--features", "regions")
    kg_command("train", "dialog", *data, "--gnn", gnn, "--preset", "small", "--epochs", 1, "--out", tmp_path / "run")
    assert "--gnn FILE:CLASS" in kg_command("evaluate", tmp_path / "run", fails=True)
    assert kg_json("evaluate", tmp_path / "run", "--gnn", gnn)["mrr"] > 0
    assert "my_gnn" not in (tmp_path / "run" / "run.json").read_text().replace(str(tmp_path), "")


def test_a_shuffled_graph_keeps_seeds_and_degrees_and_looks_no_further_than_its_round(module_graph, files):
    subgraphs, data = module_graph.pin(threshold=0), VisDial(files[0], FeatureStore().open("regions"))
    true, shuffled = (GraphBatcher(subgraphs, shuffle=seed)(data.dialogs) for seed in (None, 1))
    assert shuffled.x[true.is_seed].equal(true.x[true.is_seed])
    assert shuffled.edge_index[1].equal(true.edge_index[1])
    assert not shuffled.edge_index[0].equal(true.edge_index[0])
    assert not shuffled.x.equal(true.x)
    rounds = iter(shuffled.to_data_list())
    for dialog in data.dialogs:
        for t in range(len(dialog.questions)):
            cut = type(dialog)(dialog.caption, dialog.questions[: t + 1], dialog.answers[:t])
            alone, among = GraphBatcher(subgraphs, shuffle=1)([cut]).to_data_list()[-1], next(rounds)
            assert all(alone[name].equal(among[name]) for name in ("x", "edge_index", "edge_type"))


def test_the_report_groups_seeds_and_compares_the_controls(files, tmp_path):
    runs = {(graph, seed): tmp_path / f"<b>{graph}{seed}" for graph in ("true", "shuffled", "none") for seed in (0, 1)}
    mrr = {
        key: training.train_dialog(*files, run, subgraphs=key[0], seed=key[1], **TINY)["mrr"]
        for key, run in runs.items()
    }
    found = kg_json("report", *runs.values(), "--out", tmp_path / "page.html")["differences"]
    assert [(each["a"], each["b"], each["seeds"]) for each in found[:2]] == [
        ("kbgn-gcn subgraphs=shuffled", "kbgn-gcn", "2 and 2"),
        ("kbgn-gcn subgraphs=none", "kbgn-gcn", "2 and 2"),
    ]
    assert found[0]["a - b"] == pytest.approx(np.mean([mrr["shuffled", n] - mrr["true", n] for n in (0, 1)]))
    page = (tmp_path / "page.html").read_text()
    (backwards,) = training.write_report([runs["shuffled", 0], runs["true", 0]], tmp_path / "other.html")["differences"]
    assert (backwards["a"], backwards["b"]) == ("kbgn-gcn", "kbgn-gcn subgraphs=shuffled")
    assert all(each in page for each in ("±", "By round", "By question type", "atlocation", "Turns", "Facts", "<rect"))


def test_the_paired_interval_covers_the_truth_as_often_as_it_says():
    rng, images, covered = np.random.default_rng(0), np.repeat(np.arange(40), 5).astype(str), 0
    for _ in range(400):
        by_image = rng.normal(size=40).repeat(5)
        a, b = rng.normal(size=(2, 3, 200)) * 0.3 + rng.normal(size=(2, 3, 1)) * 0.2
        mean, half = paired_difference(a + by_image + 1, b, images)
        covered += abs(mean - 1) <= half
    assert 0.92 < covered / 400 < 0.99


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "\ufeff# mine\r\n\r\nPreset: small\r\nlearning-rate: 1e-2\r\nepochs: 9\r\n"),
        ("a.toml", 'preset = "small"\nlearning_rate = 0.01\nepochs = 9'),
    ],
)
def test_options_override_a_config_file_which_overrides_its_preset(files, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    training.train_dialog(*files, tmp_path / "run", config=tmp_path / name, epochs=1, model="hre", subgraphs="true")
    settings = training.open_run(tmp_path / "run").settings
    assert (settings.epochs, settings.learning_rate, settings.layers) == (1, 0.01, 1)
    (tmp_path / "bad.yaml").write_text("epoch: !!python/object/apply:os.getcwd []")
    with pytest.raises(InputError, match=r"bad\.yaml"):
        training.train_dialog(*files, tmp_path / "other", config=tmp_path / "bad.yaml")
