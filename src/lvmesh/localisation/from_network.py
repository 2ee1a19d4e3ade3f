"""The `network` feature model: boundary evidence from a small 2D network."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lvmesh.adaptation.loop import Settings
from lvmesh.adaptation.series import Initialisation
from lvmesh.anatomy.placement import Placement
from lvmesh.errors import NoVentricleError
from lvmesh.evidence.maps import Evidence
from lvmesh.evidence.network import NetworkOutput, predict_evidence, select_test_time_augmentations
from lvmesh.geometry.axis_order import StandardOrder
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.stack import Stack
from lvmesh.geometry.timing import find_medoid_frame
from lvmesh.localisation.direction import is_base_first
from lvmesh.localisation.from_evidence import initialise_from_evidence
from lvmesh.localisation.pose import estimate_septum_rad, find_pose, measure_sections_mm2
from lvmesh.localisation.septum import get_default_septum_rad
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.model.networks import Networks

SETTINGS = Settings(alpha=0.01, beta=0.003, gamma=0.3, iterations=3)


def run_networks(cine: Cine, networks: Networks, threads: int, convention: str = "default") -> NetworkOutput:
    """Run the networks on `cine` in its standard axis order, so that every storage order gives one result.

    Otherwise their 8-bit arithmetic would amplify rounding errors to tenths of a point of EF.
    """
    order = StandardOrder.from_cine(cine)
    cine = order.reorder_cine(cine)
    estimate = find_pose(cine.voxels[find_medoid_frame(cine)], cine.stack, networks, threads)
    poses = select_test_time_augmentations(estimate.pose, *cine.voxels.shape[:2])
    output = predict_evidence(cine.voxels, cine.stack, poses, networks, threads, convention)
    return _to_stored_order(replace(output, detected_handedness=estimate.detected_handedness), order)


def _to_stored_order(output: NetworkOutput, order: StandardOrder) -> NetworkOutput:
    in_plane, shift_mm = order.to_stored[:2, :2], order.to_stored[:2, 3]

    def reorder_slices[T: np.generic](values: NDArray[T] | None) -> NDArray[T] | None:
        return None if values is None else order.restore_slice_order(values)

    left, right = (
        Evidence(
            order.restore_slice_order(maps.inside),
            reorder_slices(maps.slice_probabilities),
            in_plane @ maps.origin_mm + shift_mm,
            maps.pixel_mm,
            in_plane @ maps.axes,
            reorder_slices(maps.head_log_odds),
            reorder_slices(maps.head_areas_mm2),
            reorder_slices(maps.is_interpolated),
        )
        for maps in (output.evidence, output.right)
    )
    levels, detected_handedness = (
        order.restore_slice_order(output.levels),
        output.detected_handedness * round(np.linalg.det(in_plane)),
    )
    return NetworkOutput(
        left,
        right,
        levels,
        reorder_slices(output.basal),
        reorder_slices(output.mirrored),
        detected_handedness,
    )


def initialise_from_network(
    output: NetworkOutput, stack: Stack, series_options: SeriesOptions, basal_weights: Mapping[str, float]
) -> Initialisation:
    evidence = output.evidence
    # Select the fullest frame by its third-largest slice, so that a slice of atrium cannot decide it.
    cavities = np.sort((evidence.regions[0] * evidence.presence)[..., 0], axis=1)
    frame = int(cavities[:, -3:].min(axis=1).argmax())
    sections = measure_sections_mm2(output, frame)
    if np.count_nonzero(sections) < 2:
        raise NoVentricleError.from_cause("fewer than two slices show one")
    septum = estimate_septum_rad(output, frame)
    placement = Placement(
        stack,
        base_first=is_base_first(stack, sections, levels=output.levels[frame]),
        septum_rad=get_default_septum_rad(stack) if septum is None else septum,
        shifts_mm=np.zeros((len(sections), 2)),
        is_septum_detected=septum is not None,
        detected_handedness=output.detected_handedness if septum is not None else 0,
    )
    start = initialise_from_evidence(evidence, placement, series_options, SETTINGS, basal_weights)
    return replace(start, levels=output.levels, basal=output.basal)
