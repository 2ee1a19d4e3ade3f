"""Bilinear interpolation in a stack of images."""

import numpy as np

from lvmesh.arrays import Floats, Ints, Voxels


def interpolate_bilinear(planes: Voxels, plane: Ints | int, x: Floats, y: Floats) -> Floats:
    """Interpolate contiguous (..., y, x) `planes` at pixel coordinates `x` and `y`, clamped to the border.

    `plane` is a flat index over the leading axes, and broadcasts against `x` and `y`.
    """
    height, width = planes.shape[-2:]
    x, y = (
        values.clip(0, length - 1.001).astype(np.float32, copy=False)
        for values, length in ((x, width), (y, height))
    )
    left, top = np.floor(x), np.floor(y)
    x -= left
    y -= top
    corner = (top * width + left).astype(np.intp) + plane * (height * width)
    flat, dtype = planes.reshape(-1), np.result_type(planes, np.float32)
    # The indices are within bounds, and mode "clip" skips the slower check that raises.
    upper, upper_right, lower, lower_right = (
        flat[offset:].take(corner, mode="clip").astype(dtype, copy=False)
        for offset in (0, 1, width, width + 1)
    )
    # In place, because allocating the temporary arrays takes as long as the arithmetic.
    for row, right in ((upper, upper_right), (lower, lower_right)):
        row *= 1 - x
        right *= x
        row += right
    lower -= upper
    lower *= y
    lower += upper
    return np.asarray(lower)
