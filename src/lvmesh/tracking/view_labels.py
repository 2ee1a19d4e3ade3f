"""Label images of long-axis views."""

import numpy as np

from lvmesh.anatomy.long_axis_regions import REGION_NAMES
from lvmesh.anatomy.polygons import find_pixels_inside
from lvmesh.arrays import Labels
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.tracking.values import TrackedView


def rasterise_view(view: TrackedView, source: LongAxisView) -> Labels:
    """Return (frame, y, x) labels on the grid of `source`. A value is an index into `REGION_NAMES`."""
    labels = np.zeros(source.voxels.shape, np.uint8)
    # Where contours overlap, the lower value wins.
    for name in sorted(view.polygons_mm, key=REGION_NAMES.index, reverse=True):
        corners = view.polygons_mm[name] / source.pixel_mm
        inside = find_pixels_inside(corners, np.arange(len(labels)), (labels.shape[1], labels.shape[2]))
        labels.ravel()[inside] = REGION_NAMES.index(name)
    return labels
