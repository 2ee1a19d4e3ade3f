"""The geometry, timing and resampling of the selected stack, computed from its headers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lvmesh.arrays import Floats
from lvmesh.formatting import format_indices
from lvmesh.geometry.affine import LPS_TO_RAS, Spacing, check_spacing, is_oblique, validate_spacing
from lvmesh.geometry.cine import check_cine_size
from lvmesh.geometry.stack import Stack
from lvmesh.readers.dicom.images import Plane
from lvmesh.readers.dicom.runs import Run
from lvmesh.readers.dicom.stacks import MAX_PARALLEL_DEG, MIN_COMPLETE_FRACTION, Candidate, compute_angle_deg
from lvmesh.readers.dicom.timing import (
    Timing,
    compute_sample_indices,
    compute_timing,
    describe_missing_phases,
    is_missing_images,
)
from lvmesh.readers.limits import check_size
from lvmesh.readers.slice_spacing import list_spacing_concerns

MAX_UNRESAMPLED_PIXELS = 0.5


@dataclass(frozen=True, eq=False)
class SlicePlan:
    run: Run
    samples: Floats
    """(frame,) fractional indices into the run's images."""
    to_pixels: Floats | None
    """(2, 3) transform from the stack's (x, y, 1) to the run's (x, y), or None if the grids are equal."""


@dataclass(frozen=True, eq=False)
class Plan:
    stack: Stack
    header_stack: Stack
    """The geometry in the headers, before any `spacing_mm` override."""
    timing: Timing
    slices: tuple[SlicePlan, ...]
    notes: tuple[str, ...]
    concerns: tuple[str, ...]


def build_plan(candidate: Candidate, spacing_mm: Spacing | None) -> Plan:
    """Return how to decode `candidate` as a cine. `spacing_mm` overrides the headers' spacing."""
    check_cine_size(candidate.frames, len(candidate.slices))
    stack = header_stack = _build_stack(candidate)
    for shape in {run.first.plane.shape for run in candidate.slices}:
        check_size((*shape[::-1], stack.shape[0], candidate.frames), "The DICOM stack")
    timing = compute_timing(candidate.slices, candidate.frames)
    slices = tuple(
        SlicePlan(
            run,
            compute_sample_indices(run, timing),
            _compute_pixel_transform(header_stack, height_mm, run.first.plane),
        )
        for run, height_mm in zip(candidate.slices, header_stack.slice_mm, strict=True)
    )
    notes = list(_list_notes(candidate, slices, timing))
    if spacing_mm is not None:
        x, y, slice_spacing_mm = validate_spacing(spacing_mm).tolist()
        scale = slice_spacing_mm / np.median(np.diff(header_stack.slice_mm))
        stack = replace(header_stack, pixel_mm=(x, y), slice_mm=header_stack.slice_mm * scale)
        notes.append("The spacing was given, and replaces the headers'.")
    check_spacing(stack)
    return Plan(stack, header_stack, timing, slices, tuple(notes), tuple(_list_concerns(candidate, timing)))


def _build_stack(candidate: Candidate) -> Stack:
    reference, heights = candidate.reference, candidate.heights_mm
    plane, normal = reference.first.plane, reference.normal
    directions = np.reshape(plane.orientation, (2, 3))
    # Use the medoid of the in-plane origins, so that a single displaced slice is the only one resampled.
    corners = np.array(
        [
            np.add(run.first.plane.position, (heights[0] - height) * normal)
            for run, height in zip(candidate.slices, heights, strict=True)
        ]
    )
    corner = corners[np.linalg.norm(corners[:, None] - corners, axis=2).sum(axis=1).argmin()]
    to_lps = np.eye(4)
    to_lps[:3] = np.column_stack([*directions / np.linalg.norm(directions, axis=1)[:, None], normal, corner])
    return Stack(
        shape=(len(heights), *plane.shape),
        pixel_mm=(plane.pixel_mm[0], plane.pixel_mm[1]),
        slice_mm=heights - heights[0],
        to_patient=LPS_TO_RAS @ to_lps,
        oriented=is_oblique(to_lps),
    )


def _compute_pixel_transform(stack: Stack, height_mm: float, plane: Plane) -> Floats | None:
    to_lps = (LPS_TO_RAS @ stack.to_patient)[:3]
    offset = to_lps @ [0, 0, height_mm, 1] - plane.position
    from_corner = np.column_stack([to_lps[:, :2] * stack.pixel_mm, offset])
    plane_axes = np.reshape(plane.orientation, (2, 3)).T
    to_pixels: Floats = (
        np.linalg.pinv(plane_axes / np.linalg.norm(plane_axes, axis=0) * plane.pixel_mm) @ from_corner
    )
    max_displacement = (np.abs(to_pixels - np.eye(2, 3)) @ [*stack.shape[:0:-1], 1]).max()
    return (
        None if plane.shape == stack.shape[1:] and max_displacement <= MAX_UNRESAMPLED_PIXELS else to_pixels
    )


def _list_notes(candidate: Candidate, slices: Sequence[SlicePlan], timing: Timing) -> Iterator[str]:
    for index, runs in enumerate(candidate.acquisitions):
        if len(runs) > 1:
            was_aborted = len(runs[-2].images) < MIN_COMPLETE_FRACTION * len(runs[-1].images)
            selected = "complete" if was_aborted else "later"
            yield f"Slice {index} was acquired again; the {selected} one is used."
    if indices := [index for index, plan in enumerate(slices) if len(plan.run.images) != timing.frames]:
        listed = format_indices("slice", indices)
        yield f"The phases of {listed} are resampled in time to the stack's {timing.frames}."
    if indices := [index for index, plan in enumerate(slices) if plan.to_pixels is not None]:
        listed = format_indices("slice", indices)
        yield f"The field of view of {listed} differs, and is resampled to the stack's."
    if timing.frames > 1 and timing.times_ms is None:
        yield "There are no trigger times: frames are ordered by number or clock, and rates are left out."


def _list_concerns(candidate: Candidate, timing: Timing) -> Iterator[str]:
    yield from list_spacing_concerns(candidate.heights_mm)
    tilts_deg = np.array([compute_angle_deg(run, candidate.reference) for run in candidate.slices])
    if indices := np.flatnonzero(tilts_deg > MAX_PARALLEL_DEG).tolist():
        listed = format_indices("slice", indices)
        yield (
            f"The plane of {listed} is tilted by up to {tilts_deg.max():.0f}° from the "
            "stack's, but is measured as if it were parallel."
        )
    if indices := [index for index, run in enumerate(candidate.slices) if is_missing_images(run, timing)]:
        listed = format_indices("slice", indices)
        yield f"Images are missing from {listed}; those frames are interpolated in time."
    if missing_phases := describe_missing_phases(candidate.slices, timing):
        yield missing_phases
