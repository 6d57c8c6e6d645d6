"""Joining images by id, however a file writes one."""

import re
from collections.abc import Iterable

import numpy as np

from kg.common.tables import Table

IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|avif)$", re.IGNORECASE)
_COCO_NAME = re.compile(r"(?:(?:COCO|VisualDialog)_[a-z]+\d{4}_)?0*(\d+)(?:\.jpg)?", re.ASCII)


def image_key(image_id: object) -> str:
    """
    >>> image_key(9), image_key("COCO_train2014_000000000009"), image_key("beach")
    ('9', '9', 'beach')
    """
    text = str(image_id).strip()
    return match[1] if (match := _COCO_NAME.fullmatch(text)) else text


def image_keys(image_id: object) -> list[str]:
    r"""The keys that an id or a file's name may be stored under, the most exact first.

    >>> image_keys("trip\\007.PNG")
    ['trip\\007.PNG', 'trip/007', '7']
    """
    path = IMAGE_SUFFIX.sub("", str(image_id).strip().replace("\\", "/"))
    return [image_key(image_id), image_key(path), image_key(path.rpartition("/")[2])]


def find_images(table: Table, ids: Iterable[object]) -> np.ndarray:
    """Each image's position in a table, or -1."""
    index, names = table.index, list(map(str, ids))
    found = {name: next((index[key] for key in image_keys(name) if key in index), -1) for name in set(names)}
    return np.array([found[name] for name in names], np.int64)
