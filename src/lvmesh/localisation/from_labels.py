"""The `labels` feature model: the boundary of a given label image."""

import numpy as np

from lvmesh.adaptation.loop import Settings
from lvmesh.adaptation.series import Initialisation
from lvmesh.anatomy.placement import Placement
from lvmesh.arrays import Labels, Voxels
from lvmesh.evidence.maps import Evidence, crop_label_evidence
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE, Stack
from lvmesh.localisation.direction import is_base_first
from lvmesh.localisation.from_evidence import initialise_from_evidence
from lvmesh.localisation.septum import find_septum_from_image, find_septum_from_maps, get_default_septum_rad
from lvmesh.localisation.series_options import SeriesOptions

SETTINGS = Settings(alpha=0.002, beta=0.001, gamma=0.0, iterations=4)
"""For labels, the shape terms only interpolate between slices, and there is no temporal smoothing."""


def initialise_from_labels(
    labels: Labels,
    stack: Stack,
    series_options: SeriesOptions,
    *,
    image: Voxels | None = None,
    septum_rad: float | None = None,
    evidence: Evidence | None = None,
) -> Initialisation:
    """`labels` and `image` are (frame, slice, y, x), and every frame has a cavity.

    The septum is the given one, or is found from a right-ventricle label, or else from the image.
    `evidence` replaces the boundary of `labels` with a more precise one.
    """
    evidence = evidence or _build_evidence(labels, stack)
    placement = _build_placement(evidence, labels, stack, image, septum_rad)
    return initialise_from_evidence(evidence, placement, series_options, SETTINGS)


def estimate_placement(labels: Labels, stack: Stack, *, image: Voxels | None = None) -> Placement:
    """Return the heart's orientation in (frame, slice, y, x) `labels`, without slice shifts."""
    return _build_placement(_build_evidence(labels, stack), labels, stack, image, None)


def _build_placement(
    evidence: Evidence, labels: Labels, stack: Stack, image: Voxels | None, septum_rad: float | None
) -> Placement:
    areas, centres = evidence.regions
    frame = int(areas[..., 0].sum(axis=1).argmax())
    section, centre = areas[frame, :, 1], centres[frame, :, 1]
    right_ventricle = labels[frame] == RIGHT_VENTRICLE
    if septum_rad is None:
        right = Evidence(right_ventricle[None, :, None], None, np.zeros(2), np.array(stack.pixel_mm))
        septum_rad = find_septum_from_maps(right, 0, centre, section)
    if septum_rad is None and image is not None:
        septum_rad = find_septum_from_image(image[frame], stack, centre, np.sqrt(areas[frame] / np.pi))
    return Placement(
        stack,
        is_base_first(stack, areas.sum(axis=(0, 2)), right_mm2=right_ventricle.sum(axis=(1, 2))),
        get_default_septum_rad(stack) if septum_rad is None else septum_rad,
        np.zeros_like(centre),
        is_septum_detected=septum_rad is not None,
    )


def _build_evidence(labels: Labels, stack: Stack) -> Evidence:
    return crop_label_evidence(labels, np.array(stack.pixel_mm), [[CAVITY], [CAVITY, MYOCARDIUM]])
