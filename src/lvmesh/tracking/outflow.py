"""The part of the basal slices that the outflow tract enters, where no wall can be tracked."""

import numpy as np

from lvmesh.anatomy.contours import Contours
from lvmesh.anatomy.rings import RAY_DIRECTIONS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats

MAX_LEVEL = 0.3
"""The outflow tract is sought down to this fraction of the cavity's length."""
MIN_WALL_FRACTION = 0.5
"""Of the slice's median thickness. A thinner basal septum is membrane or aorta."""
IS_SEPTAL = RAY_DIRECTIONS[:, 0] > 0.49
"""(ray,) within 60° of mid-septum."""


def find_outflow(left: Ventricle) -> Bools:
    """Return (slice, ray) where other tissue replaces the septum as the base descends.

    Tracked in its slice, such a septum would appear not to contract.
    """
    placement, (base_mm, apex_mm, _) = left.placement, left.mesh.extent_mm.T[..., None]
    levels = (placement.slice_z_mm[placement.order] - base_mm) / (apex_mm - base_mm)
    outflow = find_outflow_in_contours(
        left.contours[:, placement.order], levels, is_septum_detected=placement.is_septum_detected
    )
    return np.asarray(outflow[np.argsort(placement.order)])


def find_outflow_in_contours(contours: Contours, levels: Floats, *, is_septum_detected: bool) -> Bools:
    """Return (row, ray) the outflow tract in any frame of (frame, row) `contours`, ordered from the base.

    `levels` are their heights, from 0 at the base to 1 at the apex.
    """
    wall_mm = contours.epi_mm - contours.endo_mm
    is_thin = wall_mm < MIN_WALL_FRACTION * np.median(wall_mm, axis=-1, keepdims=True)
    is_thin = (is_thin & (levels < MAX_LEVEL)[..., None]).any(axis=0)
    # The slice below one that the base passes through reaches the septum's thin top.
    is_above = (levels < 0).any(axis=0)
    is_open = (
        (is_thin & (IS_SEPTAL | (not is_septum_detected))).any(axis=1)
        | is_above
        | np.r_[False, is_above[:-1]]
    )
    # A thin septum below a row of full thickness is a scar, which must be measured.
    return np.asarray(
        np.logical_and.accumulate(is_open)[:, None] & (is_thin | (IS_SEPTAL & is_septum_detected))
    )
