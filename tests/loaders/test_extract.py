import shutil

import numpy as np
import pytest
from PIL import Image

from kg.errors import InputError
from kg.questions import Question
from loaders import VQA
from loaders.features import extract, photographs
from loaders.features.extractors import Extractor
from loaders.features.photographs import Photographs, read_photograph
from tests.support import kg_json, write_photographs, write_questions, write_visdial


def test_photographs_as_people_have_them_read_alike(tmp_path):
    pixels = np.full((32, 48, 3), 255, np.uint8)
    pixels[:16, :16] = 64
    image, turned = Image.fromarray(pixels), Image.Exif()
    turned[0x0112] = 6
    clear = image.convert("RGBA")
    clear.paste((0, 0, 0, 0), (16, 0, 48, 32))
    saved = {
        "a.PNG": (image, {}),
        "b.webp": (image, {"lossless": True}),
        "grey.jpeg": (image.convert("L"), {}),
        "cmyk.JPG": (image.convert("CMYK"), {}),
        "turned.jpg": (image.transpose(Image.Transpose.ROTATE_90), {"exif": turned}),
        "deep.png": (Image.fromarray(pixels[..., 0].astype(np.uint16) * 257), {}),
        "clear é.png": (clear, {}),
        "palette.gif": (image.convert("P", palette=Image.Palette.ADAPTIVE), {}),
    }
    for name, (each, options) in saved.items():
        each.save(tmp_path / name, **options)
        np.testing.assert_allclose(
            np.asarray(read_photograph(tmp_path / name, name), float), pixels, atol=6, err_msg=name
        )


def test_an_image_past_the_limit_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    Image.new("1", (20_000, 7000)).save(tmp_path / "vast.png")
    monkeypatch.setattr(photographs.ImageOps, "exif_transpose", None)
    with pytest.raises(InputError, match=r"vast.*limit"):
        read_photograph(tmp_path / "vast.png", "vast.png")


def test_an_id_finds_its_file_with_or_without_folders_but_never_in_another(tmp_path):
    for name in (
        "a/1.jpg",
        "b/1.jpg",
        "b/cat.jpg",
        "b/cat.png",
        "c/COCO_val2014_000000000009.jpg",
        "c/._9.jpg",
        "n.txt",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = Photographs(tmp_path)
    assert found.keys == ["a/1", "b/1", "b/cat.jpg", "b/cat.png", "c/9"]
    assert found.find(["b\\1.jpg", 9, "1", "b/cat.png", "val/9.jpg"]).tolist() == [1, 4, -1, 3, -1]


def test_a_table_of_one_folder_gives_nothing_for_the_same_name_in_another(store, models, tmp_path, monkeypatch):
    photograph = next(write_photographs(tmp_path / "train", 1).iterdir())
    shutil.copy(photograph, tmp_path / "train" / "007.png")
    monkeypatch.chdir(tmp_path / "train")
    store.extract(".", "train", encoder=models["resnet"], size=32)
    table = store.open("train")
    ids = "007.png", "train/007.png", "D:\\set\\Train\\007.png", "val/007.png", "pretrain/7", f"val/{photograph.name}"
    assert table.images(ids).tolist() == Photographs(".").find(ids).tolist() == [0, 0, 0, -1, -1, 1]
    zipped = Photographs(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "train"))
    assert zipped.find(ids[:5]).tolist() == [0, 0, -1, -1, -1]
    assert zipped.find(["data/train/007.png"]).tolist() == [0]
    with pytest.raises(InputError, match=r"val/007.png.*made from 'train'"):
        VQA([Question(1, "val/007.png", "what")], table)


def test_a_detector_gives_boxes_and_labels_and_reports_what_it_cannot_read(store, models, tmp_path):
    folder = write_photographs(tmp_path / "photos", 5)
    (folder / "broken.jpg").write_bytes((folder / "COCO_val2014_000000000001.png").read_bytes()[:80])
    options = "--encoder", models["detector"], "--size", 48
    found = kg_json("features", "extract", folder, "--name", "folder", *options)
    assert (found["count"], found["dim"], found["unreadable"]) == (5, 16 + 8, ["broken.jpg"])
    table = store.open("folder")
    assert table.keys == list("12345")
    assert table.labels(0) == ["dog"] * 36
    assert 0 <= table.columns["boxes"].min() < table.columns["boxes"].max() <= 1

    kg_json("features", "extract", shutil.make_archive(tmp_path / "z", "zip", folder), "--name", "zip", *options)
    assert store.open("zip").info.id == table.info.id
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(folder / "COCO_val2014_000000000003.png", alone)
    assert store.extract(alone, "alone", encoder=models["detector"], size=48)["extractor"] == found["extractor"]
    np.testing.assert_allclose(store.open("alone").values.sum(0), table.values[table.rows(2)].sum(0), atol=0.1)


@pytest.mark.parametrize(("backbone", "size", "regions"), [("resnet", 32, 16), ("vit", 32, 16), ("vit", 64, 36)])
def test_any_backbone_gives_a_grid(store, models, tmp_path, backbone, size, regions):
    store.extract(write_photographs(tmp_path / "photos", 2), "grid", encoder=models[backbone], size=size)
    boxes = store.open("grid").columns["boxes"]
    assert len(boxes) == 2 * regions
    np.testing.assert_allclose(boxes[1] * regions**0.5, [1, 0, 2, 1], atol=1e-6)


def test_an_interrupted_extraction_goes_on_where_it_was(store, models, tmp_path, monkeypatch):
    folder, options = write_photographs(tmp_path / "photos", 7), {"encoder": models["resnet"], "size": 32}
    monkeypatch.setattr(extract, "PART", 2)
    store.extract(folder, "whole", **options)
    call, sizes = Extractor.__call__, []

    def counted(extractor, pixels):
        sizes.extend([len(pixels)] if pixels.any() else [])
        return 1 / 0 if pixels.any() and len(sizes) == 3 else call(extractor, pixels)

    monkeypatch.setattr(Extractor, "__call__", counted)
    with pytest.raises(ZeroDivisionError):
        store.extract(folder, "broken", **options)
    assert store.names() == ["whole"]
    store.extract(folder, "broken", **options)
    assert sizes == [2, 2, 2, 2, 1]
    assert store.open("broken").info.id == store.open("whole").info.id
    assert not list(store.folder.glob(".*parts"))


def test_word_tables_from_a_text_encoder(store, models, tmp_path):
    (tmp_path / "more.txt").write_text("Zebra\n")
    files = write_visdial(tmp_path)[0], write_questions(tmp_path)[0], tmp_path / "more.txt"
    assert kg_json("features", "extract", *files, "--words", "--name", "w", "--encoder", models["text"])["dim"] == 16
    table = store.open("w", "vectors")
    assert {"poodle", "does", "zebra"} <= set(table.keys)
    assert not np.allclose(*table.values[table.positions(["dog", "yes"])])
    with pytest.raises(InputError, match="does not read images"):
        store.extract(write_photographs(tmp_path / "photos", 1), "x", encoder=models["text"])
