import gzip
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from loaders import FeatureStore
from loaders.features.vectors import find_vector
from tests.support import kg_json, region_line

BOX = [[20, 10, 100, 50]]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_HOME", str(tmp_path))
    return FeatureStore()


def imported(store, text, name="table", **options):
    (store.home / "file").write_bytes(text.encode())
    return store.import_files(store.home / "file", name, **options), store.open(name)


def test_regions_are_found_by_id_and_a_corrupt_row_gives_way_to_its_duplicate(store, capsys):
    rows = [
        region_line(7, BOX, [[1, 2]])[:-6] + "\n",
        region_line(9, BOX * 2, [[3, 4], [5, 6]]),
        region_line(7, BOX, [[1, 2]]),
        region_line(9, BOX, [[0, 0]]),
    ]
    result, table = imported(store, "".join(rows).replace("\n", "\r\n\r\n"))
    assert result == {
        "extractor": None,
        "name": "table",
        "kind": "regions",
        "count": 2,
        "dim": 2,
        "source": "file",
        "skipped": {"corrupt": 1, "duplicate": 1},
    }
    assert "line 1: skipped '7'" in capsys.readouterr().err
    assert table.values.dtype == np.float16
    assert [table.values[table.rows(table.index[key])].tolist() for key in "79"] == [[[1, 2]], [[3, 4], [5, 6]]]
    np.testing.assert_allclose(table.columns["boxes"][0], [0.1, 0.1, 0.5, 0.5])
    assert len(pickle.dumps(table)) < 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (region_line(1, BOX, [[1, 2]]) + region_line(2, BOX, [[1, 2, 3]]), "line 2: each region has values .3."),
        (region_line(1, BOX, [[1e6, 2]]), "--dtype float32"),
        ("a 1 2\nb 1\nc 1 2\n", "line 2"),
        ("a 1 2\nb 1.5 2.5 3.5\nc 1 2\n", "line 2"),
        ("a 1 2\nb 1 nan\n", "line 2"),
        ("3 2\na 1 2\n", "promises 3 rows"),
        ("", "holds no vectors"),
    ],
)
def test_a_bad_file_is_named_and_replaces_nothing(store, text, message):
    before = imported(store, "a 1\n")[1].info
    with pytest.raises(InputError, match=message):
        imported(store, text, replace=True)
    assert store.open("table").info == before
    assert [path.name for path in store.folder.iterdir()] == ["table"]


def test_names_are_guarded(store):
    imported(store, "a 1\n")
    for name, message in [("table", "--replace"), ("../up", "cannot name")]:
        with pytest.raises(InputError, match=message):
            imported(store, "a 2\n", name)
    with pytest.raises(InputError, match="did you mean table"):
        store.open("tabel")


def test_glove_and_numberbatch(store, tmp_path):
    (tmp_path / "glove.txt.gz").write_bytes(gzip.compress('the 1 2\n. . . 3 4\nnan 5 6\n" 7 8\n\xa0 9 0\n'.encode()))
    assert kg_json("features", "import", tmp_path / "glove.txt.gz", "--name", "glove")["count"] == 5
    assert store.open("glove").keys == ["the", ". . .", "nan", '"', "\xa0"]
    table = imported(store, "\ufeff4 2\nhot 1 0\ndog 0 1\nroute_## 5 5\n/c/fr/chien 2 2\n")[1]
    found = [find_vector(table, uri) for uri in ("/c/en/dog", "/c/en/hot_dog", "/c/en/route_66", "/c/fr/chien")]
    assert np.array(found).tolist() == [[0, 1], [0.5, 0.5], [5, 5], [2, 2]]
    assert find_vector(table, "/c/fr/dog") is None
    assert [row["name"] for row in kg_json("features", "list")] == ["glove", "table"]


def test_any_text_gives_a_table_or_a_message(store):
    @given(st.text(alphabet="a1.-e \t\n=", max_size=30))
    def check(text):
        try:
            result, table = imported(store, text, replace=True)
        except InputError as error:
            assert "file" in str(error)
        else:
            assert table.values.shape[1] == result["dim"] > 0

    check()


def test_a_damaged_or_newer_table_is_refused(store):
    folder = imported(store, "a 1 2\n")[1].path
    (folder / "values.bin").write_bytes(b"1234")
    with pytest.raises(InputError, match=r"values\.bin is damaged"):
        store.open("table")
    (folder / "table.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="upgrade"):
        store.open("table")


@pytest.mark.parametrize(
    ("file", "count", "dim"),
    [
        ("regions/train2014_obj36.tsv.gz", 10, 2048),
        ("vectors/glove.6B.50d.subset.txt.gz", 14_618, 50),
        ("vectors/head-en.txt", 10, 300),
        ("vectors/head-multilingual.txt", 10, 300),
    ],
)
def test_published_files(store, public_data, file, count, dim):
    result = store.import_files(public_data / file, "real")
    assert (result["count"], result["dim"], result["skipped"]) == (count, dim, {})
    if "boxes" in (columns := store.open("real").columns):
        assert 0.99 < columns["boxes"].max() <= 1
