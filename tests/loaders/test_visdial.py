import dataclasses
import json
import zipfile

import pytest
import torch
from torch_geometric.data import Batch

import kg
from kg.common.tables import write_vectors
from kg.errors import InputError
from loaders import FeatureStore, GraphBatcher, VisDial, Vocabulary
from tests.support import give_embedding, write_dump, write_visdial


@pytest.fixture(scope="module")
def world(module_graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("visdial")
    module_graph.load(write_dump(folder / "dump.csv"))
    give_embedding(module_graph)
    dialogs, regions = write_visdial(folder)
    FeatureStore().import_files(regions, "regions")
    return module_graph, dialogs, FeatureStore().open("regions")


def tensors(batch):
    fields = {field.name: getattr(batch, field.name) for field in dataclasses.fields(batch)}
    return fields | {"graphs": batch.graphs.to_dict()}


def test_a_batch_holds_the_right_text_regions_and_graphs(world):
    graph, path, regions = world
    texts = [text for dialog in kg.read_dialogs(path) for text in (dialog.caption, *dialog.questions, *dialog.answers)]
    data = VisDial(path, regions, vocabulary=Vocabulary.from_texts(texts, 1), graphs=GraphBatcher(graph.pin()))
    batch = next(iter(data.loader(12)))
    graphs = batch.graphs.to_data_list()
    torch.testing.assert_close(Batch.from_data_list(graphs).to_dict(), batch.graphs.to_dict())

    def words(tokens):
        return " ".join(data.vocabulary.words[token] for token in tokens if token)

    for b, dialog in enumerate(data.dialogs):
        own = regions.values[regions.rows(regions.index[str(dialog.image_id)])]
        assert batch.regions[b, batch.region_mask[b]].tolist() == own.tolist()
        history = [dialog.caption, *map(" ".join, zip(dialog.questions, dialog.answers, strict=True))]
        for t, each in enumerate(graph.subgraph(dialog)):
            assert (words(batch.questions[b, t]), words(batch.history[b, t])) == (dialog.questions[t], history[t])
            assert data.answers[batch.options[b, t, batch.target[b, t]]] == dialog.answers[t]
            one, vectors = graphs.pop(0), data.graphs.vectors
            assert one.validate()
            assert one.x[one.is_seed].tolist() == vectors.values[vectors.positions(each.seeds)].tolist()
    assert not graphs


@pytest.mark.parametrize(("method", "workers"), [("fork", 3), ("spawn", 2)])
def test_workers_give_the_same_batches_from_an_empty_cache(world, method, workers):
    graph, path, regions = world
    expected = [tensors(batch) for batch in VisDial(path, regions, graphs=GraphBatcher(graph.pin())).loader(2)]
    data = VisDial(path, regions, graphs=GraphBatcher(graph.pin()))
    data.graphs.subgraphs.cache.clear()
    found = [
        tensors(batch) for batch in data.loader(2, num_workers=workers, multiprocessing_context=method, timeout=120)
    ]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert graph.edges("dog").total  # The children left the parent's connection alone.


def test_one_miss_builds_the_dialogs_to_come(world):
    graph, path, regions = world
    data = VisDial(path, regions, graphs=GraphBatcher(graph.pin(max_edges=7)))
    data[0]
    assert not list(data.graphs.subgraphs.missing(data.dialogs))


def test_a_concept_without_a_vector_takes_its_words_or_its_neighbours(world, tmp_path):
    table = write_vectors(tmp_path / "few", ["hot", "dog", "cat"], torch.tensor([[2.0], [4.0], [10.0]]).numpy(), "test")
    batcher = GraphBatcher(world[0].pin(threshold=0), table)
    batch = batcher([kg.Dialog("a hot dog in the sun", ["a dog or a cat"])])
    found = dict(zip(batcher.subgraphs.uris(batch.concept.numpy()), batch.x[:, 0].tolist(), strict=True))
    assert {name: found[f"/c/en/{name}"] for name in ("hot_dog", "tail", "sun")} == {"hot_dog": 3, "tail": 7, "sun": 0}
    assert batcher.coverage() == 3 / len(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 404}, r"dialog 3 \(image 404\).*no regions"),
        ({"dialog": [{"question": 99}]}, r"dialog 3 \(image 3\): round 1: question 99 is out of range"),
        ({"dialog": [{"question": 0, "answer_options": [0, 99]}]}, "dialog 3.*option is out of range"),
        ({"dialog": [{"question": 0, "answer_options": [0, 1], "gt_index": 2}]}, "gt_index 2 is out of range"),
        ({"dialog": [{"question": 0, "answer": 0, "answer_options": [0, 1], "gt_index": 1}]}, "not the answer"),
        ({"caption": None}, r"dialogs\[2\]\.caption"),
    ],
)
def test_a_bad_dialog_is_named_before_the_first_batch(world, tmp_path, change, message):
    content = json.loads(world[1].read_text())
    content["data"]["dialogs"][2] |= change
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        VisDial(tmp_path / "bad.json", world[2])


def test_a_zipped_file_with_a_mark_and_ids_as_strings(world, tmp_path):
    content = json.loads(world[1].read_text())
    for dialog in content["data"]["dialogs"]:
        dialog["image_id"] = f"{dialog['image_id']:012d}"
    with zipfile.ZipFile(tmp_path / "dialogs.zip", "w") as archive:
        archive.writestr("dialogs.json", "\ufeff" + json.dumps(content))
    torch.testing.assert_close(
        VisDial(tmp_path / "dialogs.zip", world[2])[4].regions, VisDial(world[1], world[2])[4].regions
    )


def test_the_official_test_file(public_data):
    dialogs = kg.read_dialogs(public_data / "visdial" / "visdial_1.0_test_first50.json.gz")
    assert (len(dialogs), len(dialogs[0].questions), len(dialogs[0].answers)) == (50, 4, 3)
