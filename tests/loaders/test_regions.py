import os
import pickle

import h5py
import numpy as np
import pytest

from kg.errors import InputError
from tests.support import kg_command, kg_json, region_line

RNG = np.random.default_rng(0)
FEATURES = RNG.random((3, 2, 5)).astype(np.float16).astype(np.float32)
BOXES = np.tile(np.array([[0, 0, 100, 50], [50, 25, 200, 100]], np.float32), (3, 1, 1))
SCALED = [[0, 0, 0.5, 0.5], [0.25, 0.25, 1, 1]]


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def assert_holds_the_sample(table):
    for image, features in zip(("9", "25", "30"), FEATURES, strict=True):
        rows = table.rows(table.index[image])
        np.testing.assert_array_equal(table.values[rows], features)
        np.testing.assert_allclose(table.columns["boxes"][rows], SCALED)


@pytest.mark.parametrize(
    "ids", [{"image_id": [9, 25, 30]}, {"image_ids": [b"COCO_val2014_000000000009", b"25", b"30"]}]
)
def test_the_starters_hdf5_with_classes_and_dualvds_relations(store, tmp_path, ids):
    relations = RNG.random((3, 2, 2, 4)).astype(np.float16)
    file = write_hdf5(
        tmp_path / "f.h5", features=FEATURES, boxes=BOXES, classes=[[1, 0]] * 3, relations=relations, **ids
    )
    (tmp_path / "names.txt").write_text("dog,dogs\ncat\n")
    assert kg_json("features", "import", file, "--name", "t", "--labels", tmp_path / "names.txt")["count"] == 3
    assert_holds_the_sample(table := store.open("t"))
    assert table.labels(0) == ["cat", "dog"]
    np.testing.assert_array_equal(table.columns["relations"][table.rows(1)], relations[1])


def test_ids_come_from_a_pickle_that_can_run_nothing(store, tmp_path):
    spatial = np.pad(np.tile(np.array(SCALED), (3, 1, 1)), ((0, 0), (0, 0), (0, 2)))
    file = write_hdf5(tmp_path / "val36.hdf5", image_features=FEATURES, image_bb=BOXES, spatial_features=spatial)
    with pytest.raises(InputError, match=r"val36_imgid2idx\.pkl"):
        store.import_files(file, "t")
    (tmp_path / "val36_imgid2idx.pkl").write_bytes(b"(dp1\nI30\nI2\nsL9L\nI0\nsI25\nI1\ns.")  # as Python 2 writes it
    store.import_files(file, "t")
    assert_holds_the_sample(store.open("t"))

    class Harmful:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "val36_imgid2idx.pkl").write_bytes(pickle.dumps({9: Harmful()}))
    with pytest.raises(InputError, match="only plain data"):
        store.import_files(file, "u")
    assert not (tmp_path / "ran").exists()


def test_a_folder_of_npz_with_bad_files_among_them(store, tmp_path, capsys):
    (folder := tmp_path / "npz").mkdir()
    for image, features in zip((9, 25, 30), FEATURES, strict=True):
        np.savez(folder / f"COCO_val2014_{image:012}.jpg.npz", x=features.T, bbox=BOXES[0], image_w=200, image_h=100)
    (folder / "41.npz").write_bytes(b"PK\x03\x04 cut short")
    np.savez(folder / "42.npz", x=np.array([{}], object))
    np.savez(folder / "43.npz", x=np.zeros((2, 5)), bbox=BOXES[0])
    assert store.import_files(folder, "t")["skipped"] == {"corrupt": 3}
    assert_holds_the_sample(store.open("t"))
    assert "41.npz: skipped" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"vectors": FEATURES}, "none of features"),
        ({"features": FEATURES, "image_id": [1, 2]}, "2 ids for 3 images"),
        ({"features": FEATURES[0], "image_id": [1, 2]}, "not images x regions"),
        ({"features": h5py.ExternalLink("other.h5", "x"), "image_id": [1]}, "none of features"),
    ],
)
def test_a_bad_hdf5_file_is_named(store, tmp_path, arrays, message):
    with pytest.raises(InputError, match=rf"f\.h5.*{message}"):
        store.import_files(write_hdf5(tmp_path / "f.h5", **arrays), "t")
    assert store.names() == []


def test_files_of_one_extractor_join_and_those_of_two_do_not(store, tmp_path):
    rng = np.random.default_rng(1)
    spaces = rng.exponential(size=(2, 64))
    for n, space in enumerate(spaces[[0, 0, 1]]):
        lines = (region_line(10 * n + image, BOXES[0], space * rng.uniform(0.5, 1.5, (2, 64))) for image in range(10))
        (tmp_path / f"{n}.tsv").write_text("".join(lines))
    files = [tmp_path / f"{n}.tsv" for n in range(3)]
    assert store.import_files(files[:2], "same")["count"] == 20
    assert "different extractors" in kg_command("features", "import", *files, "--name", "mixed", fails=True)
    assert store.import_files(files, "vouched", extractor="mine")["extractor"] == "mine"


def test_real_bottom_up_features_with_their_names(store, public_data):
    folder = public_data / "regions"
    found = store.import_files(folder / "train2014_obj36.tsv.gz", "real", labels=folder / "objects_vocab.txt")
    assert (found["count"], found["dim"], found["skipped"]) == (10, 2048, {})
    table = store.open("real")
    assert len(table.labels(0)) == 36
    assert all(table.labels(0))
    assert table.columns["boxes"].max() <= 1
