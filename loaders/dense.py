"""VisDial's dense annotations: how relevant each option of one round is."""

import msgspec
import numpy as np

from kg.common.files import PathLike, read_json
from kg.common.image_ids import image_key
from kg.common.progress import note
from kg.errors import InputError
from loaders.visdial import VisDial

Relevances = dict[tuple[int, int], np.ndarray]  # by the position of the dialog and of the round


class _Dense(msgspec.Struct):
    image_id: int | str
    round_id: int
    gt_relevance: list[float] = []
    relevance: list[float] = []  # its name in the training split's file


def read_dense(path: PathLike, data: VisDial) -> Relevances:
    positions = {image_key(dialog.image_id): n for n, dialog in enumerate(data.dialogs)}
    entries, found, elsewhere, empty = read_json(path, list[_Dense]), {}, 0, 0
    for number, entry in enumerate(entries, 1):
        if (position := positions.get(image_key(entry.image_id))) is None:
            elsewhere += 1
            continue
        relevance, at = np.array(entry.gt_relevance or entry.relevance), (position, entry.round_id - 1)
        options = (data.options[at] >= 0).sum() if 1 <= entry.round_id <= data.options.shape[1] else 0
        if not options or len(relevance) != options or not (np.isfinite(relevance) & (relevance >= 0)).all():
            raise InputError(
                f"{path}, entry {number} (image {entry.image_id}): round {entry.round_id} has {options} options, "
                f"and each needs a relevance of 0 or more; {len(relevance)} are given"
            )
        if relevance.any():
            found[at] = relevance
        else:  # NDCG is not defined for such a round.
            empty += 1
    if not found:
        raise InputError(f"{path} gives no relevant option for any image of {data.path}")
    if elsewhere or empty:
        note(f"{path}: using {len(found)} rounds; {elsewhere} are of other images and {empty} have no relevant option")
    return found
