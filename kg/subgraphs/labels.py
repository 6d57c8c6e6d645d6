"""Detected objects as further seeds."""

from collections.abc import Sequence
from dataclasses import replace

from kg.common.tables import Table
from kg.dialogs import Dialog


def with_labels(dialogs: Sequence[Dialog], regions: Table) -> list[Dialog]:
    """The dialogs with their images' labels before the caption, the surest last.

    Labels are thus the least recent mentions, and the first that `max_nodes` pushes out. The cache's key covers
    them as it does any text.
    """
    ids, labelled = [each.image_id for each in dialogs], []
    for dialog, position in zip(dialogs, regions.require_images(ids, lambda n: f"image {ids[n]}"), strict=True):
        names = list(dict.fromkeys(filter(None, regions.labels(position))))
        labelled.append(replace(dialog, caption=", ".join([*reversed(names), dialog.caption])))
    return labelled
