"""A study's contours as coverage maps, with their own volumes and their label image."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lvmesh.arrays import Bools, Floats, Labels
from lvmesh.errors import InputError
from lvmesh.formatting import format_indices
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE, Stack
from lvmesh.readers.contours.annotations import FULL_COVERAGE
from lvmesh.readers.contours.completeness import count_slices_without_wall, find_complete_frames
from lvmesh.readers.contours.coverage import CellGrid

LAYER_COUNT = 4
ENDOCARDIUM, EPICARDIUM, RIGHT_ENDOCARDIUM, MUSCLES = range(LAYER_COUNT)
MAX_OVERLAP = 0.02
"""The fraction of a right ventricle that the left one of another frame may cover, and so remove."""


@dataclass(frozen=True, eq=False)
class ContourMaps:
    coverage: Labels
    """(contoured frame, slice, layer, y, x) of each cell, up to `FULL_COVERAGE`.

    Without an epicardium, that layer repeats the endocardium's. The papillary muscles lie inside both.
    """
    frames: list[int]
    """The cine frame of each contoured frame."""
    grid: CellGrid
    stack: Stack
    notes: tuple[str, ...]
    concerns: tuple[str, ...]
    """Reasons for a review."""

    @property
    def cell_mm(self) -> Floats:
        return np.asarray(np.divide(self.stack.pixel_mm, self.grid.subdivision))

    @cached_property
    def areas_mm2(self) -> Floats:
        """(contoured frame, slice, surface), or 0 where no cell is covered by half."""
        surfaces = self.coverage[:, :, :MUSCLES]
        is_present = surfaces.max(axis=(3, 4)) > FULL_COVERAGE // 2
        return np.asarray(surfaces.sum(axis=(3, 4)) * is_present * self.cell_mm.prod() / FULL_COVERAGE)

    @property
    def volumes_ml(self) -> Floats:
        """(region, contoured frame) the cavity, myocardium and right cavity, by summation of slices."""
        cavity, total, right = (self.areas_mm2.mT @ self.stack.slab_mm / 1000).T
        return np.stack([cavity, total - cavity, right])

    def draw_labels(self) -> Labels:
        """Return (contoured frame, slice, y, x) the standard labels at the stack's pixel centres."""
        masks = [self._draw_layer(layer) for layer in (ENDOCARDIUM, EPICARDIUM, RIGHT_ENDOCARDIUM)]
        return np.select(masks, np.array([CAVITY, MYOCARDIUM, RIGHT_VENTRICLE], np.uint8))

    def draw_muscles(self) -> Bools:
        """Return (contoured frame, slice, y, x) the outlined papillary muscles."""
        return self._draw_layer(MUSCLES)

    def compute_coverage(self, masks: Bools) -> Labels:
        """Return the (..., y, x) coverage of the cells by `masks` of the stack's pixels, interpolated."""
        rows, columns = (
            (1 - np.abs(origin + np.arange(cells)[:, None] / self.grid.subdivision - np.arange(pixels)))
            .clip(0)
            .astype(np.float32)
            for origin, cells, pixels in zip(
                self.grid.origin_px[::-1], self.grid.shape, masks.shape[-2:], strict=True
            )
        )
        return np.asarray(np.rint(rows @ masks @ columns.T * FULL_COVERAGE), np.uint8)

    def add_to_cavity(self, masks: Bools) -> ContourMaps:
        """Return the maps with (contoured frame, slice, y, x) `masks` moved from the wall to the cavity."""
        coverage = self.coverage.copy()
        for layers, frame_masks in zip(coverage, masks, strict=True):
            cavity = layers[:, ENDOCARDIUM]
            cavity += np.minimum(self.compute_coverage(frame_masks), layers[:, EPICARDIUM] - cavity)
        return replace(self, coverage=coverage)

    def _draw_layer(self, layer: int) -> Bools:
        masks, step = np.zeros((len(self.frames), *self.stack.shape), bool), self.grid.subdivision
        (left, top), (skip_x, skip_y) = self.grid.origin_px.clip(0), step * (-self.grid.origin_px).clip(0)
        crop = self.coverage[:, :, layer, skip_y::step, skip_x::step]
        crop = crop[..., : masks.shape[2] - top, : masks.shape[3] - left]
        masks[..., top : top + crop.shape[2], left : left + crop.shape[3]] = crop > FULL_COVERAGE // 2
        return masks


def select_complete_frames(
    maps: ContourMaps, pinned_frames: Collection[int], frame_count: int, max_phase_shift: float
) -> ContourMaps:
    """Return `maps` without the frames, walls and right ventricles that have too few slices for a volume.

    A frame that lacks a right ventricle takes that of a frame with no left one, if they are at most
    `max_phase_shift` of the cine's `frame_count` apart.
    """
    areas, frames, notes = maps.areas_mm2, np.array(maps.frames), list(maps.notes)
    pins = np.flatnonzero(np.isin(frames, list(pinned_frames))).tolist()
    cavity, total, right = np.moveaxis(areas, 2, 0)
    is_complete = find_complete_frames(cavity, total > 0, pins)
    if not is_complete.any():
        raise InputError(
            "No frame has an endocardium in enough slices for a volume, which needs two or more."
        )
    if (is_partial := ~is_complete & total.any(axis=1)).any():
        listed = format_indices("frame", frames[is_partial])
        notes.append(f"The contours of {listed} cover too few slices, and are not used.")

    coverage, has_right = maps.coverage[is_complete], find_complete_frames(right, right > 0, pins)
    coverage[~has_right[is_complete], :, RIGHT_ENDOCARDIUM] = 0
    is_unused = right.any(axis=1) & ~(has_right & is_complete)
    # Readers choose each ventricle's phases separately, but the chambers of a result share their frames.
    for index in np.flatnonzero(~has_right[is_complete]).tolist():
        frame = frames[is_complete][index]
        shifts = np.abs((frames - frame + frame_count // 2) % frame_count - frame_count // 2)
        shifts = np.where(has_right & is_unused, shifts, frame_count)
        source = shifts.argmin()
        cavity = maps.coverage[source, :, RIGHT_ENDOCARDIUM]
        overlap = np.minimum(cavity, coverage[index, :, EPICARDIUM]).sum()
        if shifts[source] <= max_phase_shift * frame_count and overlap <= MAX_OVERLAP * cavity.sum():
            coverage[index, :, RIGHT_ENDOCARDIUM], is_unused[source] = cavity, False
            notes.append(
                f"The right ventricle that was drawn in frame {frames[source]} is reported in frame {frame}."
            )
    if is_unused.any():
        unused = format_indices("frame", frames[is_unused])
        notes.append(f"The right ventricle of {unused} is partial or has no left one, and is not used.")
    without_wall, with_open_end = [], []
    for index, (frame, frame_areas) in enumerate(zip(frames[is_complete], areas[is_complete], strict=True)):
        has_wall = frame_areas[:, EPICARDIUM] > frame_areas[:, ENDOCARDIUM]
        count, inner_count = count_slices_without_wall(frame_areas[:, ENDOCARDIUM] > 0, has_wall)
        if has_wall.any() and inner_count:
            coverage[index, :, EPICARDIUM] = coverage[index, :, ENDOCARDIUM]
            without_wall.append(frame)
        elif has_wall.any() and count:
            with_open_end.append(frame)
    if without_wall:
        listed = format_indices("frame", without_wall)
        notes.append(f"The epicardium of {listed} skips slices, so it gives no mass.")
    if with_open_end:
        listed = format_indices("frame", with_open_end)
        notes.append(f"In {listed}, an end slice has no epicardium, and adds no mass.")
    return replace(maps, coverage=coverage, frames=frames[is_complete].tolist(), notes=tuple(notes))
