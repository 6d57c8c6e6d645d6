"""Visual edges from bounding boxes, for feature files that hold no relation features."""

import torch
from torch import Tensor

GEOMETRY_WIDTH = 8


def box_edges(boxes: Tensor) -> Tensor:
    """How box j lies to box i: offset, distance along each axis, log size ratio, and overlap as a share of each.

    Boxes are corners in [0, 1], [B, N, 4]. Returns [B, N, N, 8].
    """
    low, high = boxes[..., :2], boxes[..., 2:]
    size, centre = (high - low).clamp_min(1e-3), (low + high) / 2
    offset = centre[:, None] - centre[:, :, None]
    ratio = size.log()[:, None] - size.log()[:, :, None]
    sides = torch.minimum(high[:, None], high[:, :, None]) - torch.maximum(low[:, None], low[:, :, None])
    overlap, area = sides.clamp_min(0).prod(-1, keepdim=True), size.prod(-1, keepdim=True)
    return torch.cat([offset, offset.abs(), ratio, overlap / area[:, :, None], overlap / area[:, None]], -1)
