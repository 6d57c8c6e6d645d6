"""Detected objects as further seeds."""

from collections.abc import Sequence
from dataclasses import replace

from kg.common.image_ids import find_images
from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.errors import InputError


def with_labels(dialogs: Sequence[Dialog], regions: Table) -> list[Dialog]:
    """The dialogs with their images' labels before the caption, the surest last.

    Labels are thus the least recent mentions, and the first that `max_nodes` pushes out. The cache's key covers
    them as it does any text.
    """
    labelled = []
    for dialog, position in zip(dialogs, find_images(regions.index, (each.image_id for each in dialogs)), strict=True):
        if position < 0:
            raise InputError(f"the table {regions.path.name!r} has no regions for the image {dialog.image_id}")
        names = list(dict.fromkeys(filter(None, regions.labels(position))))
        labelled.append(replace(dialog, caption=", ".join([*reversed(names), dialog.caption])))
    return labelled
