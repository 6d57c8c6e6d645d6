"""Every reader of users' files: the forms that people save, and damage of any kind."""

import csv
import gzip
import io
import json
import os
import re
from collections import Counter

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg import read_questions
from kg.errors import InputError
from kg.load.dump import read_dump
from kg.load.table import read_table
from loaders import FeatureStore, VisDial
from loaders.features.photographs import read_photograph
from tests.support import write_dump, write_photographs, write_questions, write_visdial
from training.dialog.settings import PRESETS
from training.settings import choose_settings


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    """For each kind of file: a clean sample, and a function from a path to what was read."""

    folder = tmp_path_factory.mktemp("samples")
    store, (dialogs, regions) = FeatureStore(folder), write_visdial(folder, 2)
    store.import_files(regions, "regions")

    def table(path):
        store.import_files(path, "read", replace=True)
        return store.open("read").info.id

    def visdial(path):
        data = VisDial(path, store.open("regions"))
        return [each.utterances() for each in data.dialogs], data.options.tolist(), data.images.tolist()

    def questions(*paths):
        return [
            (str(each.question_id), str(each.image_id), each.question, each.answers) for each in read_questions(paths)
        ]

    with h5py.File(folder / "f.h5", "w") as file:
        file.update(features=np.ones((2, 2, 2)), image_id=[1, 2])
    np.savez(folder / "1.npz", x=np.ones((2, 3)), bbox=np.ones((2, 4)))
    asked, annotations = write_questions(folder, 2)
    return {
        "dump.csv": (
            write_dump(folder / "d").read_bytes()[:2000].rpartition(b"\n")[0],
            lambda p: read_dump(p, ["en"], Counter()).rows(),
        ),
        "triples.csv": (b"start,relation,end\ndog,IsA,pet\ncat,IsA,pet\n", lambda p: read_table(p).drop("line").rows()),
        "vectors.txt": (b"2 3\ndog 1 2 3\ncat 4 5 6.5\n", table),
        "regions.tsv": (regions.read_bytes(), table),
        "dialogs.json": (json.dumps(json.loads(dialogs.read_text()), indent=0).encode(), visdial),
        "questions.json": (asked.read_bytes(), lambda p: questions(p, annotations)),
        "annotations.json": (annotations.read_bytes(), lambda p: questions(asked, p)),
        "questions.csv": (b"image,question,answer\n1.jpg,what,dog\n2.jpg,why,cat\n", questions),
        "config.yaml": (b"epochs: 3\nmodel: hre\n", lambda p: choose_settings(PRESETS, "small", None, p, {})),
        "config.toml": (b'epochs = 3\nmodel = "hre"\n', lambda p: choose_settings(PRESETS, "small", None, p, {})),
        "regions.h5": ((folder / "f.h5").read_bytes(), table),
        "1.npz": ((folder / "1.npz").read_bytes(), table),
        "photo.png": (
            next(write_photographs(folder / "p", 1).iterdir()).read_bytes(),
            lambda p: read_photograph(p, p.name),
        ),
        "vectors.gz": (gzip.compress(b"dog 1 2 3\ncat 4 5 6\n", mtime=0), table),
    }


TEXT = ["dump.csv", "triples.csv", "vectors.txt", "regions.tsv", "dialogs.json", "questions.json", "annotations.json"]
TEXT += ["questions.csv", "config.yaml", "config.toml"]
FORMS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "mark": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n") + b"\n\n",
    "no last newline": lambda data: data.rstrip(b"\n"),
    "ids as strings": lambda data: re.sub(rb'(_id": |"question": |"gt_index": )(\d+)', rb'\1"\2"', data),
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("name", TEXT)
def test_a_file_as_people_save_it_gives_the_clean_files_result(readers, tmp_path, name):
    data, read = readers[name]
    (path := tmp_path / name).write_bytes(data)
    clean = read(path)
    for form, change in FORMS.items():
        path.write_bytes(change(data))
        assert read(path) == clean, form
    path.write_bytes(data.decode().encode("utf-16"))
    with pytest.raises(InputError, match=name):
        read(path)


def as_table(data, **options):
    """As the csv module, and so pandas, writes a tab-separated file again."""
    csv.writer(out := io.StringIO(), delimiter="\t", **options).writerows(
        line.split("\t") for line in data.decode().splitlines()
    )
    return out.getvalue().encode()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("dump.csv", as_table),
        ("regions.tsv", lambda data: as_table(data, quoting=csv.QUOTE_ALL)),
        ("regions.tsv", lambda data: data.replace(b"\t", b" \t ").replace(b"\n", b"\t\n")),
        ("regions.tsv", lambda data: re.sub(rb"\t([^\t\n]{8,})", rb"\tb'\1'", data)),
        ("regions.tsv", lambda data: re.sub(rb"\t(\d+)(?=\t)", rb"\t\1.0", data)),
        ("vectors.txt", lambda data: data.replace(b"dog ", b"dog  ")),
        ("config.yaml", lambda data: b"Preset: SMALL\nDecoder: Disc\n" + data.upper()),
    ],
)
def test_forms_that_only_one_kind_of_file_takes(readers, tmp_path, name, change):
    data, read = readers[name]
    (path := tmp_path / name).write_bytes(data)
    clean = read(path)
    path.write_bytes(change(data))
    assert read(path) == clean


def test_a_header_is_told_from_a_first_fact(tmp_path):
    (path := tmp_path / "facts.csv").write_text("term,synonym,other,score\ncat,IsA,pet,1\n")
    assert len(read_table(path)) == 1
    path.write_text("subject,related to,object\ncat,IsA,pet\n")
    with pytest.raises(InputError, match="may be a header"):
        read_table(path)
    path.write_text("dog,CapableOf,bark,n/a\ncat,IsA,pet,1\n")
    with pytest.raises(InputError, match="line 1: the weight 'n/a'"):
        read_table(path)


@pytest.mark.parametrize("name", [*TEXT, "regions.h5", "1.npz", "photo.png", "vectors.gz"])
@settings(max_examples=int(os.environ.get("KG_FUZZ", 60)))
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.sampled_from([0, 1, 2, 9, 10**6]),
            st.binary(max_size=3)
            | st.sampled_from([b"\t", b"\n", b",", b'"', b"-1", b"9" * 30, b"[" * 3000, b"null", b"nan", b"1e999"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_file_is_read_or_refused_by_name(readers, tmp_path, name, edits):
    data, read = readers[name]
    for share, cut, inserted in edits:
        at = int(share * len(data))
        data = data[:at] + inserted + data[at + cut :]
    (path := tmp_path / name).write_bytes(data)
    try:
        read(path)
    except InputError as error:
        assert name in str(error) or "annotates" in str(error)
