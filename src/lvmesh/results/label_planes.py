"""Edited label planes, which the result's labels keep pixel for pixel until their contours move."""

import numpy as np

from lvmesh.anatomy.chamber import Chamber
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.raster import draw_labels
from lvmesh.arrays import Bools, Labels
from lvmesh.corrections.solving import get_tolerance_mm
from lvmesh.geometry.cine import Cine
from lvmesh.measurements.left_ventricle import build_frame_table
from lvmesh.measurements.measurements import Frame
from lvmesh.measurements.volumes import count_label_volumes_ml
from lvmesh.results.corrections import EditedLabels


def build_labels(
    heart: Heart,
    frame_numbers: list[int],
    frame_count: int,
    edited: EditedLabels | None,
    muscles: PapillaryMuscles | None = None,
) -> Labels:
    """Return the (frame, slice, y, x) labels of `heart` in all cine frames, overlaid with `edited`.

    `muscles` are drawn as myocardium.
    """
    labels = drawn = draw_labels(heart)
    if len(drawn) < frame_count:
        labels = np.zeros((frame_count, *drawn.shape[1:]), np.uint8)
        labels[frame_numbers] = drawn
    if edited:
        labels[tuple(np.transpose(edited.places))] = edited.planes
    if muscles:
        muscles.draw_into(labels)
    return labels


def merge_planes(previous: EditedLabels | None, later: EditedLabels) -> EditedLabels:
    """Return the planes of `previous` and `later`; where both have one, that of `later`."""
    planes = {
        location: plane
        for item in (previous, later)
        if item
        for location, plane in zip(item.places, item.planes, strict=True)
    }
    return EditedLabels(tuple(planes), np.stack(list(planes.values())))


def select_valid_planes(
    edited: EditedLabels | None, before: Heart, after: Heart, frame_numbers: list[int]
) -> EditedLabels | None:
    """Return the planes of `edited` in which no contour differs between `before` and `after`."""
    if edited is None:
        return None
    moved = np.any(
        [_find_moved_slices(*pair) for pair in zip(before.chambers, after.chambers, strict=True)], axis=0
    )
    valid_indices = [
        position
        for position, (frame, index) in enumerate(edited.places)
        if frame not in frame_numbers or not moved[frame_numbers.index(frame), index]
    ]
    return (
        EditedLabels(tuple(edited.places[item] for item in valid_indices), edited.planes[valid_indices])
        if valid_indices
        else None
    )


def measure_label_frames(
    cine: Cine, heart: Heart, frame_numbers: list[int], edited: EditedLabels
) -> tuple[Frame, ...]:
    labels = build_labels(heart, frame_numbers, len(cine.voxels), edited)
    volumes_ml = count_label_volumes_ml(labels, cine.stack)[:, frame_numbers]
    volumes_ml[1, ~heart.left.has_epicardium] = np.nan
    return build_frame_table(cine, frame_numbers, volumes_ml)


def _find_moved_slices(before: Chamber, after: Chamber) -> Bools:
    """Return (frame, slice) where a contour appeared, disappeared, or moved beyond its tolerance."""
    has_moved = np.zeros_like(before.crosses)
    for surface, mask in before.surface_masks.items():
        change_mm = np.abs(before.surface_outlines_mm[surface] - after.surface_outlines_mm[surface]).max(
            axis=(2, 3)
        )
        has_moved |= (mask != after.surface_masks[surface]) | (
            mask & (change_mm > get_tolerance_mm(before.structure))
        )
    return has_moved
