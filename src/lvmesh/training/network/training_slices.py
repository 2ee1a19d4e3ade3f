"""One patient's slices and targets, resampled into the heart's standard pose."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lvmesh.arrays import Bools, Floats, Ints, Labels, Voxels
from lvmesh.errors import NoVentricleError
from lvmesh.evidence.network import predict_evidence
from lvmesh.evidence.views import (
    INSIDE_ENDO,
    LOCATOR_PIXEL_MM,
    NEIGHBOUR_MM,
    POSED,
    Framing,
    Pose,
    compute_view_pixel_mm,
    find_neighbour_triplets,
)
from lvmesh.geometry.content import estimate_grey_range
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE
from lvmesh.geometry.view import Resampler
from lvmesh.localisation.from_labels import estimate_placement
from lvmesh.localisation.pose import find_pose
from lvmesh.model.networks import Networks
from lvmesh.training.network.targets import (
    Targets,
    add_rough_right,
    build_labelled_targets,
    build_unlabelled_targets,
    find_extent,
    split_regions,
)
from lvmesh.training.scan import UNLABELLED, LabelledScan

STORED = replace(POSED, shape=(192, 208))
"""The boundary network's view, with a margin for rotation and scaling."""
STORED_FIELD = Framing((192, 192), 1.0)
"""The same for the locator."""
UNLABELLED_FRAME_COUNT = 8
UNLABELLED_FRACTION = 0.35
"""Of the samples drawn from a cine, where it has frames without labels."""
_TYPICAL_WALL_MM = 8.0
_SAMPLING_BY_BASAL_OFFSET = ((-5, -3, -1, 1, 2), (0.2, 1.0, 2.0, 2.0, 1.0))
"""Relative sampling rates, interpolated over the slice index minus that of the first slice."""
_RESLICED_SAMPLING_BY_BASAL_OFFSET = ((-5, -2, 1, 2), (0.2, 2.0, 2.0, 0.3))
"""The same for resliced hearts, which teach the base. Their other slices have only approximate edges."""
_SPACING_FACTORS, _SPACING_PROBABILITIES = (1.0, 0.5, 1.8), (0.75, 0.1, 0.15)


@dataclass(frozen=True, eq=False)
class TrainingSlices:
    images: Floats
    """(slice, y, x) float16, in which blood is about 1."""
    masks: Labels
    """(slice, head × map, y, x) from 0 to 255."""
    weights: Floats
    """(slice, head × map)"""
    is_approximate: Bools
    """(slice, head × map)"""
    levels: Floats
    """(slice,) 0 in the first slice and 1 in the last. NaN where the frame has no labels."""
    triplets: Ints
    """(triplet, 3) the indices of a slice with its neighbours, at several spacings."""
    probabilities: Floats
    """(triplet,) sampling probabilities."""


def estimate_pose(scans: Sequence[LabelledScan], start: Networks | None) -> Pose:
    """The pose of scans on one grid. The `start` networks supply what labels and header leave open."""
    frames = ((scan, frame) for scan in scans for frame in scan.labelled_frames)
    scan, frame = max(frames, key=lambda item: np.count_nonzero(item[0].labels[item[1]]))
    labels, voxels, stack = scan.labels[frame], scan.cine.voxels[frame], scan.cine.stack
    placement = estimate_placement(labels[None], stack, image=voxels[None])
    has_right = bool((labels == RIGHT_VENTRICLE).any())
    if start and start.posed and not (stack.oriented and has_right):
        with suppress(NoVentricleError):
            estimate = find_pose(voxels, stack, start)
            septum_rad = placement.septum_rad if has_right else estimate.pose.septum_rad
            placement = replace(
                placement, septum_rad=septum_rad, detected_handedness=estimate.detected_handedness
            )
    ventricle = np.isin(labels, (CAVITY, MYOCARDIUM))
    radius_mm = np.sqrt(ventricle.sum(axis=(1, 2)).max() * stack.pixel_area_mm2 / np.pi)
    radius_mm += 0 if (labels == MYOCARDIUM).any() else _TYPICAL_WALL_MM
    centre_mm = np.argwhere(ventricle).mean(axis=0)[:0:-1] * stack.pixel_mm
    pixel_mm = compute_view_pixel_mm(np.pi * radius_mm**2)
    return Pose(centre_mm, placement.septum_rad, placement.handedness, placement.base_first, pixel_mm)


def prepare_slices(
    scans: Sequence[LabelledScan],
    pose: Pose,
    teacher: Networks | None,
    *,
    whole_field: bool,
    separate_heads: bool,
) -> TrainingSlices:
    """Resample `scans`, which share a grid and a `pose`. `teacher` labels what they leave unlabelled."""
    stack, order = scans[0].cine.stack, slice(None, None, 1 if pose.base_first else -1)
    view = (
        replace(pose, pixel_mm=LOCATOR_PIXEL_MM).to_view(STORED_FIELD)
        if whole_field
        else pose.to_view(STORED)
    )
    # With separate heads, the teacher stands in for ACDC's readers.
    has_acdc_head = teacher is not None and "acdc" in teacher.boundary.metadata.get("conventions", ())
    convention = "acdc" if separate_heads and has_acdc_head else "default"
    resample = Resampler(view, stack.shape[1:], stack.pixel_mm)
    images, targets, levels, rates, first_slices = [], list[Targets](), [], [], []
    for scan in scans:
        extents = np.array([find_extent(scan.labels[frame, order]) for frame in scan.labelled_frames])
        frames = list(_select_frames(scan, use_unlabelled=teacher is not None))
        for frame, frame_rate in frames:
            voxels, labels = scan.cine.voxels[frame], scan.labels[frame, order]
            is_complete = all((labels == value).any() for value in (MYOCARDIUM, RIGHT_VENTRICLE))
            needs_teacher = not is_complete or (separate_heads and not scan.follows_acdc)
            predicted = (
                _predict_masks(voxels, scan, pose, teacher, convention)[order]
                if teacher and needs_teacher
                else None
            )
            if labels.any():
                regions = np.stack(
                    [resample(region) for region in split_regions(labels).swapaxes(0, 1)], axis=1
                )
                first, last = find_extent(labels)
                targets.append(
                    build_labelled_targets(
                        scan, labels, regions.clip(0, 1), predicted, separate_heads=separate_heads
                    )
                )
                if scan.rough_right is not None:
                    rough = scan.rough_right[frame, order]
                    if (is_labelled := rough[:, 0, 0] != UNLABELLED).any():
                        add_rough_right(targets[-1], resample(rough == 1).clip(0, 1), is_labelled, predicted)
            else:
                assert predicted is not None
                first, last = extents[:, 0].min(), np.nan
                targets.append(build_unlabelled_targets(extents, predicted, separate_heads=separate_heads))
            image = resample(voxels[order], floor=estimate_grey_range(voxels)[0]).clip(0)
            cavity = targets[-1].masks[:, :, INSIDE_ENDO].max(axis=1) > 0.5
            images.append(image / _estimate_blood_levels(image, cavity)[:, None, None])
            offsets = np.arange(len(labels)) - first
            levels.append((offsets / np.maximum(last - first, 1)).clip(-0.3, 1.3))
            sampling = _RESLICED_SAMPLING_BY_BASAL_OFFSET if scan.is_resliced else _SAMPLING_BY_BASAL_OFFSET
            rates.append(frame_rate * np.interp(offsets, *sampling))
            first_slices.append(int(first))
    triplets, probabilities = _list_triplets(np.array(rates), first_slices, float(np.median(stack.slab_mm)))
    masks = np.concatenate([np.rint(255 * frame.masks).astype(np.uint8) for frame in targets])
    return TrainingSlices(
        np.concatenate(images).astype(np.float16),
        masks.reshape(len(masks), -1, *view.shape),
        np.concatenate([frame.weights for frame in targets]).reshape(len(masks), -1),
        np.concatenate([frame.is_approximate for frame in targets]).reshape(len(masks), -1),
        np.concatenate(levels).astype(np.float32),
        triplets,
        probabilities,
    )


def _estimate_blood_levels(images: Floats, cavity: Bools) -> Floats:
    """Return the (slice,) grey value of blood in (slice, y, x) `images`. Coil shading varies it."""
    overall = float(np.percentile(images[cavity] if cavity.any() else images, 75))
    slices = np.flatnonzero(cavity.any(axis=(1, 2)))
    levels = [np.percentile(images[index][cavity[index]], 85) for index in slices]
    by_slice = np.interp(np.arange(len(images)), slices, levels) if levels else np.zeros(len(images))
    return np.asarray(np.maximum(by_slice, 0.7 * overall + 1e-12))


def _select_frames(scan: LabelledScan, *, use_unlabelled: bool) -> Iterator[tuple[int, float]]:
    """Yield the frames to train on, each with its relative sampling rate."""
    labelled = scan.labelled_frames
    yield from ((frame, (1 - UNLABELLED_FRACTION) / len(labelled)) for frame in labelled)
    others = [frame for frame in range(len(scan.labels)) if use_unlabelled and frame not in labelled]
    others = others[:: max(len(others) // UNLABELLED_FRAME_COUNT, 1)]
    yield from ((frame, UNLABELLED_FRACTION / len(others)) for frame in others)


def _predict_masks(
    voxels: Voxels, scan: LabelledScan, pose: Pose, teacher: Networks, convention: str
) -> Floats:
    """Return the teacher's (slice, map, y, x) probabilities in the stored view, for one frame."""
    poses = [pose, replace(pose, base_first=not pose.base_first, pixel_mm=0.92 * pose.pixel_mm)]
    output = predict_evidence(voxels[None], scan.cine.stack, poses, teacher, convention=convention)
    maps = np.concatenate([output.evidence.inside[0], output.right.inside[0]], axis=1)
    margins = [((stored - shown) // 2,) * 2 for stored, shown in zip(STORED.shape, POSED.shape, strict=True)]
    return np.pad(maps, [(0, 0), (0, 0), *margins])


def _list_triplets(rates: Floats, first_slices: list[int], spacing_mm: float) -> tuple[Ints, Floats]:
    """Return triplets and their probabilities, from (frame, slice) sampling `rates`."""
    rows = np.arange(rates.size).reshape(rates.shape)
    stacks = list(zip(rows, rates, strict=True))
    # Trimmed stacks show the atrium only in systole, so its slices are also put above a base at index 0.
    atrium = rows[np.argmax(first_slices), : max(first_slices)]
    for frame in np.flatnonzero((np.array(first_slices) == 0) & (len(atrium) > 0)):
        extended = np.r_[atrium, rows[frame, :3]]
        is_junction = np.isin(np.arange(len(extended)) - len(atrium), (-1, 0))
        stacks.append((extended, is_junction * rates[frame, 0] / 3))
    triplets, weights = [], []
    for stack, stack_rates in stacks:
        for factor, probability in zip(_SPACING_FACTORS, _SPACING_PROBABILITIES, strict=True):
            triplets.append(
                stack[find_neighbour_triplets(np.arange(len(stack)) * spacing_mm, NEIGHBOUR_MM * factor)]
            )
            weights.append(stack_rates * probability)
    return np.concatenate(triplets), np.concatenate(weights) / np.concatenate(weights).sum()
