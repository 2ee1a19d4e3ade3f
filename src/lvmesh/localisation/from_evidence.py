"""The initialisation from boundary evidence: extent, slice shifts and a mesh of circular rings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lvmesh.adaptation.loop import Settings
from lvmesh.adaptation.series import Initialisation
from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.placement import Placement
from lvmesh.arrays import Bools, Floats
from lvmesh.errors import NoVentricleError
from lvmesh.evidence.maps import Evidence, EvidenceFeatures
from lvmesh.geometry.timing import normalise_contraction
from lvmesh.localisation import extent
from lvmesh.localisation.apex import locate_apices_mm
from lvmesh.localisation.base import decide_base
from lvmesh.localisation.circles import build_mesh_from_circles, estimate_slice_shifts
from lvmesh.localisation.series_options import SeriesOptions

_HIGH_PRESENCE = 0.9


def initialise_from_evidence(
    evidence: Evidence,
    placement: Placement,
    series_options: SeriesOptions,
    settings: Settings,
    basal_weights: Mapping[str, float] | None = None,
) -> Initialisation:
    """`placement` gives the directions, and its shifts are estimated here. Labels need no `basal_weights`."""
    order = placement.order
    areas, centres = evidence.regions
    presence = np.where(series_options.excluded[:, None] | (areas == 0), 0, evidence.presence)
    presence[..., 0] = presence.min(axis=2)
    presence = presence * _is_on_axis(presence, areas, centres)
    unfiltered_presence = presence
    if series_options.series and not series_options.exact:
        presence, areas, centres = (
            extent.remove_spikes(a, cyclic=series_options.cyclic) for a in (presence, areas, centres)
        )
    shown = np.flatnonzero(presence[..., 0].max(axis=1) > 0.5)
    if not len(shown):
        raise NoVentricleError.from_cause("no slice shows a cavity within a wall")
    # A frame without a cavity is initialised from the nearest frame with one.
    nearest = shown[np.abs(np.arange(len(presence))[:, None] - shown).argmin(axis=1)]
    presence, areas, centres = presence[nearest], areas[nearest], centres[nearest]
    extent_mm, within, cavity, bases = _find_extent(
        evidence, presence[:, order], areas[:, order], placement, series_options, basal_weights
    )
    is_detected = within[:, np.argsort(order)] & (presence > 0.5)
    weights = (is_detected * areas)[..., 1]
    mean_centres = (centres[:, :, 1] * weights[..., None]).sum(axis=0) / weights.sum(axis=0).clip(1)[:, None]
    shifts = estimate_slice_shifts(mean_centres, weights.mean(axis=0), placement.stack.slice_mm)
    placement = replace(placement, shifts_mm=shifts)
    mesh = build_mesh_from_circles(placement, extent_mm, centres, areas, is_detected)
    features = EvidenceFeatures(evidence, unfiltered_presence, placement)
    return Initialisation(
        placement,
        mesh,
        features,
        settings,
        cavity,
        follows_motion=True,
        bases=bases,
    )


def _is_on_axis(presence: Floats, areas: Floats, centres: Floats) -> Bools:
    """Return (frame, slice, 1) false for an uncertain region that is offset from a confident neighbour."""
    is_confident, centre, radius = (
        presence[..., 1] > _HIGH_PRESENCE,
        centres[:, :, 1],
        np.sqrt(areas[..., 1] / np.pi),
    )
    apart = np.linalg.norm(np.diff(centre, axis=1), axis=-1) > np.maximum(radius[:, 1:], radius[:, :-1])
    is_disjoint = np.pad(apart & is_confident[:, 1:], ((0, 0), (0, 1))) | np.pad(
        apart & is_confident[:, :-1], ((0, 0), (1, 0))
    )
    return np.asarray(is_confident | ~is_disjoint)[..., None]


def _find_extent(
    evidence: Evidence,
    presence: Floats,
    areas: Floats,
    placement: Placement,
    series_options: SeriesOptions,
    basal_weights: Mapping[str, float] | None,
) -> tuple[Floats, Bools, Floats, BaseChoices | None]:
    """Return the (frame, 3) extent, the (frame, slice, surface) mask of it, cavity sizes and basal choices.

    The slices of `presence`, `areas` and the mask run from base to apex.
    """
    order = placement.order
    z, edges = placement.slice_z_mm[order], placement.edges_z_mm
    presence, ignored = extent.remove_fragments(presence, areas), series_options.excluded[order]
    gap_cost = extent.LABEL_GAP_COST if series_options.exact else extent.GAP_COST
    first, last = extent.find_end_slices(presence, ignored, gap_cost)
    index = np.arange(len(z))
    cavity_mm2 = areas[..., 0] * (index >= first[:, None]) * (index <= last[:, :1])
    # Slices that are ventricle throughout show the contraction without the steps of the base.
    cavity = cavity_mm2[:, min(first.max(), int(np.median(last[:, 0]))) :].sum(axis=1)
    smoothing_matrix = (
        extent.build_time_smoother(len(cavity), cyclic=series_options.cyclic)
        if series_options.series
        else None
    )

    if basal_weights is None:
        base_mm, choices = edges[first], None
        if smoothing_matrix is not None:
            volume = cavity_mm2 @ np.diff(edges)
            fixed = [int(volume.argmax()), int(volume.argmin()), *series_options.pinned]
            base_mm = extent.smooth_labelled_base_mm(base_mm, first, z, fixed, smoothing_matrix)
    else:
        base_mm, choices = decide_base(
            evidence,
            presence[..., 0] > 0,
            last[:, 0],
            normalise_contraction(cavity),
            placement,
            ignored,
            basal_weights,
        )

    within = (z >= base_mm[:, None])[..., None] & (index[:, None] <= last[:, None])
    return (
        np.column_stack([base_mm, locate_apices_mm(areas, last, z, smoothing_matrix)]),
        within,
        cavity,
        choices,
    )
