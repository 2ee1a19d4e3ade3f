"""The contours that the pages and the static images draw, with their names and colours."""

import numpy as np

from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.structures import STRUCTURES
from lvmesh.arrays import Floats
from lvmesh.report.cropping import Square
from lvmesh.report.view_model import ReportViewModel
from lvmesh.tracking.values import TrackedView

_PALETTE = {
    "endocardium": "#ff6b57",
    "epicardium": "#2fd6c3",
    "right_endocardium": "#ffd84d",
    "papillary": "#ffc2e0",
    "left_atrium": "#d19bff",
    "right_atrium": "#5cb2ff",
    "aortic_root": "#c9d0da",
}
"""Distinct in lightness and hue, also under red-green colour blindness."""
_SURFACE_TITLES = {"right_endocardium": "right ventricle", "papillary": "papillary muscles"}


def get_contour_colours() -> dict[str, str]:
    """CSS colours by contour kind. A surface that the palette lacks has the colour of its label region."""
    return {
        surface: f"#{bytes(region.color).hex()}"
        for structure in STRUCTURES.values()
        for surface, region in zip(structure.surfaces, structure.regions, strict=True)
    } | _PALETTE


def get_contour_title(kind: str) -> str:
    return _SURFACE_TITLES.get(kind, kind.replace("_", " "))


def compute_counted_percent(chamber: Chamber) -> Floats:
    """(mesh frame, slice) the whole percentage of each slice's slab that lies below the base."""
    return np.asarray(np.rint(100 * chamber.coverage))


def collect_slice_contours_mm(view_model: ReportViewModel) -> dict[str, Floats]:
    """By surface, (mesh frame, slice, point, 2) contours in stack space.

    They are NaN where the labels lack the region, except in a basal slice that counts in part: that has no
    labels if the base lies below its centre, but its contour adds to the volumes.
    """
    if view_model.labels is None:
        return {}
    is_used = view_model.labels.max(axis=(0, 1)) > 0
    # (frame, slice, pixel) only the pixels that have a label in some image.
    pixels = view_model.labels.reshape(*view_model.labels.shape[:2], -1).compress(is_used.ravel(), axis=2)
    contours_mm = {}
    for chamber in view_model.chambers:
        is_partial = compute_counted_percent(chamber) % 100 > 0
        is_labelled = np.zeros_like(is_partial)
        outlines_mm, masks = chamber.surface_outlines_mm, chamber.surface_masks
        # A surface encloses its own region and those of the surfaces before it.
        for surface, value in zip(chamber.structure.surfaces, chamber.structure.label_values, strict=True):
            is_labelled |= (pixels == value).any(axis=2)[view_model.frame_numbers]
            is_contoured = masks[surface].any(axis=1, keepdims=True)
            is_visible = masks[surface] & is_labelled | is_partial & is_contoured
            contours_mm[surface] = np.where(is_visible[..., None, None], outlines_mm[surface], np.nan)
    return contours_mm


def collect_view_contours_mm(view: TrackedView) -> dict[str, Floats]:
    """By contour kind, (view frame, point, 2) open lines from hinge to hinge."""
    kinds = {
        "left_ventricle": "endocardium",
        "myocardium": "epicardium",
        "right_ventricle": "right_endocardium",
    }
    return {kinds.get(region, region): points_mm for region, points_mm in view.contours_mm.items()}


def compute_view_square(view: TrackedView) -> Square:
    """The square around all contours of `view`."""
    # Mirroring part of the wall over the valve keeps the atrium in view even if it has no contour.
    valve_mm = view.wall_mm[:, :1, [0, -1]].mean(axis=2, keepdims=True)
    mirrored_mm = valve_mm + 0.35 * (valve_mm - view.wall_mm)
    return Square.from_points(mirrored_mm, *collect_view_contours_mm(view).values())
