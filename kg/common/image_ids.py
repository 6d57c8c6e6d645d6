"""Joining images by id, however a file writes one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|avif)$", re.IGNORECASE)
_COCO_NAME = re.compile(r"(?:(?:COCO|VisualDialog)_[a-z]+\d{4}_)?0*(\d+)(?:\.jpg)?", re.ASCII)
_UNIQUE_NAME = re.compile(r"[/\\]((COCO|VisualDialog)_[a-z]+\d{4}_)?000000\d{6}(\.\w+)?$", re.ASCII)


def image_key(image_id: object) -> str:
    """
    >>> image_key(9), image_key("COCO_train2014_000000000009"), image_key("beach")
    ('9', '9', 'beach')
    """
    text = str(image_id).strip()
    return match[1] if (match := _COCO_NAME.fullmatch(text)) else text


def _path_key(name: str) -> str:
    folder, slash, base = IMAGE_SUFFIX.sub("", name.strip().replace("\\", "/").removeprefix("./")).rpartition("/")
    return folder + slash + image_key(base)


def keys_of_files(names: Sequence[str]) -> list[str]:
    """Each path without its suffix, or whole where two would otherwise be one.

    >>> keys_of_files(["val/COCO_val2014_000000000009.jpg", "cat.jpg", "cat.png"])
    ['val/9', 'cat.jpg', 'cat.png']
    """
    keys = list(map(_path_key, names))
    uses = Counter(keys)
    return [key if uses[key] == 1 else name for key, name in zip(keys, names, strict=True)]


def find_images(index: Mapping[str, int], ids: Iterable[object], source: str) -> np.ndarray:
    r"""Each image's position, or -1. Keys are paths within the folder or file that is named `source`.

    An id may have fewer leading folders than its key. It may have more only by way of `source`, since `val/1.jpg` is
    not the `1.jpg` of `train`; or if its name is one of COCO's, which no two images share.

    >>> find_images({"a/7": 0, "b/7": 1, "a/8": 2}, ["x\\train\\b\\007.PNG", 8, 7, "val/a/8.jpg"], "train").tolist()
    [1, 2, -1, -1]
    """
    roots = f"/{source.casefold()}", f"/{source.casefold().partition('.')[0]}"
    # A zip of one folder has that folder's name in every key already.
    top = next(iter(index)).partition("/")[0]
    rooted = source.lower().endswith(".zip") and all(key.startswith(f"{top}/") for key in index)
    by_base: dict[str, list[tuple[str, int]]] = defaultdict(list)

    def find(name: str) -> int:
        for key in (name, image_key(name), wanted := _path_key(name)):
            if key in index:
                return index[key]
        if not by_base:
            for key, position in index.items():
                by_base[(path := _path_key(key)).rpartition("/")[2]].append((f"/{path}", position))
        alike = by_base.get(wanted.rpartition("/")[2], ())
        whole, anywhere = f"/{wanted}", rooted or _UNIQUE_NAME.search(name)
        found = [
            position
            for path, position in alike
            if path.endswith(whole)
            or (whole.endswith(path) and (anywhere or whole.removesuffix(path).casefold().endswith(roots)))
        ]
        return found[0] if len(found) == 1 else -1

    names = list(map(str, ids))
    positions = {name: find(name) for name in set(names)}
    return np.array([positions[name] for name in names], np.int64)
