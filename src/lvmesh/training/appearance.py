"""Learning the spatially varying feature model (eq. 7), and the regressions that locate the ventricle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.special import expit

from lvmesh.anatomy.contours import compute_area_mm2
from lvmesh.anatomy.rings import ENDO
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Bools, Floats, Ints
from lvmesh.evidence.profile import HALF_LENGTH, OFFSETS_MM, GreyValues, compute_triangle_frames
from lvmesh.geometry.cine import Cine
from lvmesh.localisation.discs import find_rings
from lvmesh.model.appearance import Appearance

CLASSES = 3
"""The wall against fat, against the right ventricle, and against lung."""
RANGE_DEVIATIONS = 1.0
MATCHING_RING, CLOSE_RING = (0.25, 0.22), (0.4, 0.35)
"""Tolerances against the endocardium: the centre's offset in radii, and the log ratio of the radii."""
CENTRE_SLACK_MM = 2
NEWTON_STEPS = 9
LOGISTIC_RIDGE = 0.3
_KMEANS_PROFILES = 20_000


@dataclass(frozen=True, eq=False)
class Observation:
    """The training samples from one labelled volume."""

    profiles: Floats
    """(triangle, 2l + 1)"""
    gradients: Floats
    """(triangle,) at the surface."""
    weights: Floats
    """(triangle,) how near each is to a slice."""
    descriptors: Floats
    """(ring, descriptor)"""
    is_ventricle: Bools
    """(ring,)"""
    targets: Floats
    """(ring, 3) the log ratios of the true radii to the ring's, and its level from base to apex."""


def observe_frame(cine: Cine, frame: int, ventricle: Ventricle) -> Observation:
    """`ventricle` is the one-frame mesh of the labels of that frame."""
    grey = GreyValues.from_ventricle(cine.voxels[[frame]], ventricle, 0)
    surface, normals = compute_triangle_frames(ventricle.mesh)
    profiles, gradients = grey.sample_profiles(np.array([0]), surface, normals)
    weights = grey.weigh_slice_distance(surface[0, :, 2]) + 1e-3
    rings, contours = find_rings(cine.voxels[frame], cine.stack), ventricle.contours
    centres = ventricle.placement.to_slices(contours.centre_mm[:, :, None])[0]
    endo, epi = (
        np.sqrt(compute_area_mm2(r[0]) / np.pi).clip(0.1)[:, None]
        for r in (contours.endo_mm, contours.epi_mm)
    )
    base, apex, _ = ventricle.mesh.extent_mm[0]
    level = np.broadcast_to(
        ((ventricle.placement.slice_z_mm - base) / (apex - base))[:, None], rings.radii_mm.shape
    )
    targets = np.stack([np.log(endo / rings.radii_mm), np.log(epi / rings.radii_mm), level], axis=-1)
    apart_mm = np.linalg.norm(rings.centres_mm - centres, axis=-1)
    matches, close = (
        (apart_mm < CENTRE_SLACK_MM + radii * endo)
        & (np.abs(targets[..., 0]) < log_ratio)
        & ventricle.has_cavity[0][:, None]
        for radii, log_ratio in (MATCHING_RING, CLOSE_RING)
    )
    # A ring that nearly matches is neither a positive nor a negative example.
    used = matches | ~close
    return Observation(
        profiles[0],
        gradients[0, :, HALF_LENGTH],
        weights,
        rings.descriptors[used],
        matches[used],
        targets[used],
    )


def learn_appearance(observations: Sequence[Observation], seed: int) -> Appearance:
    profiles = np.stack([item.profiles for item in observations])
    classes, signs = _classify_interfaces(profiles, seed)
    grey, gradients = profiles[..., HALF_LENGTH], np.stack([item.gradients for item in observations])
    weights = np.stack([item.weights for item in observations])
    return Appearance(
        classes,
        signs,
        _compute_ranges(grey, weights),
        _compute_ranges(gradients, weights),
        _fit_ring_weights(observations),
    )


def _classify_interfaces(profiles: Floats, seed: int) -> tuple[Ints, Floats]:
    """k-means on whole epicardial profiles, then each triangle's class by vote, and that class's sign."""
    inner = len(ENDO.triangles)
    outer = profiles[:, inner:].reshape(-1, profiles.shape[-1])
    # Compressed, and faded with distance, so that classes differ at the interface, not in how bright fat is.
    outer = np.tanh(3 * (outer - outer[:, HALF_LENGTH - 1, None])) * np.exp(-0.5 * np.square(OFFSETS_MM / 4))
    random = np.random.default_rng(seed)
    means, _ = kmeans2(
        outer[random.integers(len(outer), size=_KMEANS_PROFILES)], CLASSES, minit="++", rng=random
    )
    votes = vq(outer, means)[0].reshape(len(profiles), -1, 1) == np.arange(CLASSES)
    classes = np.r_[np.full(inner, CLASSES), votes.sum(axis=0).argmax(axis=1)]
    brightens = means[:, HALF_LENGTH + 2] > means[:, HALF_LENGTH - 2]
    # The endocardium is bright to dark, outward, everywhere.
    return classes, np.where(np.r_[brightens, False], 1, -1).astype(np.float32)[classes]


def _compute_ranges(values: Floats, weights: Floats) -> Floats:
    """(volume, triangle) values to (triangle, 2): mean ± deviation. Few scans understate the deviation."""
    mean = np.average(values, axis=0, weights=weights)
    variance = np.average(np.square(values - mean), axis=0, weights=weights)
    spread = np.sqrt(variance + values.var() / len(values)) * RANGE_DEVIATIONS
    return np.stack([mean - spread, mean + spread], axis=1).astype(np.float32)


def _fit_ring_weights(observations: Sequence[Observation]) -> Floats:
    """Logistic regression for which rings are the ventricle; ridge regression, on those, for the rest."""
    descriptors, matches, targets = (
        np.concatenate([getattr(item, name) for item in observations])
        for name in ("descriptors", "is_ventricle", "targets")
    )
    ridge = np.diag(np.r_[np.ones(descriptors.shape[1] - 1), 1e-3])
    weights = np.zeros(len(ridge), np.float32)
    for _ in range(NEWTON_STEPS):
        probabilities = np.asarray(expit(descriptors @ weights))
        # Confidently classified rings add little to the Hessian, and are most of the work.
        variance = probabilities * (1 - probabilities)
        open_ = variance > 1e-3
        scaled = descriptors[open_] * np.sqrt(variance[open_])[:, None]
        slope = descriptors.T @ (matches - probabilities) - LOGISTIC_RIDGE * ridge @ weights
        weights += np.linalg.solve(scaled.T @ scaled + LOGISTIC_RIDGE * ridge, slope)
    true = descriptors[matches].astype(float)
    regression_weights = np.linalg.solve(true.T @ true + ridge, true.T @ targets[matches])
    return np.column_stack([weights, regression_weights]).astype(np.float32)
