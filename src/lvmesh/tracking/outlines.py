"""From a view's probability maps to contours that run from hinge to hinge and are smooth in time.

Coordinates are pixels of the close window, in which the apex points down and the septum is at low x.
"""

from dataclasses import dataclass

import contourpy
import numpy as np

from lvmesh.adaptation.energies import Energy, build_temporal_energy
from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.adaptation.solver import minimise_energies
from lvmesh.anatomy.long_axis_regions import (
    AORTIC_ROOT,
    FOUR_CHAMBER,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    MYOCARDIUM,
    RIGHT_ATRIUM,
    RIGHT_CAVITY,
    THREE_CHAMBER,
    TWO_CHAMBER,
)
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.arrays import Bools, Floats
from lvmesh.evidence.long_axis import RegionMaps
from lvmesh.tracking import curves
from lvmesh.tracking.hinges import find_hinges, refine_hinges
from lvmesh.tracking.values import APEX, POINT_COUNT

_TEMPORAL_WEIGHT = 0.25
"""γ in a cine of 25 frames."""
_SHAPE_WEIGHTS = (2.0, 0.1)
"""α where readers draw a smooth line, and where the anatomy has corners."""
_APEX_REACH, _APEX_SOFTNESS = 2, 0.02
"""The points on each side of an apex that belong to it, and the fraction of the length that places it."""
_AS_COMPLEX = np.array([1, 1j])
_DISC_POSITIONS = (0.1, 0.25, 0.4, 0.55, 0.7, 1.0)
"""Fractions of the way from an atrium's middle to its contour or its valve, at which a disc is tried."""
_OPENING_FRACTION, _OPENING_MARGIN_PIXELS = 0.5, 2.0
"""The network has learned to leave the veins out, so only a branch of half the atrium's width is cut off."""
_SHAPE_ITERATIONS = 4
_INDENTATION_PIXELS = 0.7
_OUTLIER_PIXELS = 2.5
_MIN_FOUND_FRACTION = 0.8
"""Of the frames. A contour that is missing from the others is interpolated in time."""
_DENSE_COUNT = 97
_BASAL_WALL_POINTS = [3, -4]
"""Where each side's wall has its full thickness."""


@dataclass(frozen=True, eq=False)
class Outline:
    points: Floats
    """(frame, POINT_COUNT, 2) from side 0 to side 1."""
    jitter_pixels: float
    """The RMS distance by which smoothing in time moved the points."""


def trace_outlines(maps: RegionMaps, view_name: str, *, cyclic: bool) -> dict[int, Outline]:
    """Return the outlines that `maps` show, by region. That of the myocardium is the epicardium."""
    regions = maps.probabilities.swapaxes(0, 1)

    def find_valve(ventricle: int, neighbour: int) -> tuple[Floats, Floats]:
        """Return the network's hinges, and the refined ones."""
        has_curtain = view_name == THREE_CHAMBER and neighbour == LEFT_ATRIUM
        detected = find_hinges(regions[ventricle], regions[neighbour], has_curtain=has_curtain)
        smooth = _smooth_in_time(detected, cyclic=cyclic)
        if smooth is None or len(detected) < MIN_SERIES_FRAMES:
            return detected, detected
        return detected, refine_hinges(maps.grey, smooth.points, cyclic=cyclic)

    mitral = np.stack(find_valve(LEFT_CAVITY, LEFT_ATRIUM))
    ends = {LEFT_CAVITY: mitral, LEFT_ATRIUM: mitral}
    if view_name == FOUR_CHAMBER:
        ends |= dict.fromkeys((RIGHT_CAVITY, RIGHT_ATRIUM), np.stack(find_valve(RIGHT_CAVITY, RIGHT_ATRIUM)))
    elif view_name == THREE_CHAMBER:
        ends[AORTIC_ROOT] = aortic = np.stack(find_valve(LEFT_CAVITY, AORTIC_ROOT))
        ends[LEFT_CAVITY] = np.stack([mitral[:, :, 0], aortic[:, :, 1]], axis=2)

    def fit_outline(region: int, detected: Floats) -> Outline | None:
        is_atrium = region in (LEFT_ATRIUM, RIGHT_ATRIUM)
        smooth = _smooth_shape(
            _remove_branches(detected) if is_atrium else detected,
            _select_smooth_points(region, view_name),
            1 if is_atrium else _SHAPE_ITERATIONS,
        )
        return _smooth_in_time(smooth, cyclic=cyclic)

    outlines = {}
    for region, (detected, refined) in ends.items():
        is_ventricle = region in (LEFT_CAVITY, RIGHT_CAVITY)
        loops = {
            frame: loop if is_ventricle else loop[::-1]
            for frame, loop in _find_loops(regions[region]).items()
        }
        if outline := fit_outline(region, cut_arcs(loops, detected, is_ventricle)):
            outlines[region] = Outline(move_ends(outline.points, refined), outline.jitter_pixels)
    if LEFT_CAVITY in outlines:
        epicardium = _trace_epicardium(
            regions[LEFT_CAVITY] + regions[MYOCARDIUM], outlines[LEFT_CAVITY].points
        )
        if outline := fit_outline(MYOCARDIUM, epicardium):
            outlines[MYOCARDIUM] = outline
    if view_name == THREE_CHAMBER and (
        outline := fit_outline(RIGHT_CAVITY, _trace_outflow(regions[RIGHT_CAVITY]))
    ):
        outlines[RIGHT_CAVITY] = outline
    return outlines


def move_ends(contours: Floats, ends: Floats) -> Floats:
    """Bend (frame, ..., point, 2) contours to end at (frame, ..., side, 2) points. The middle stays."""
    moves = np.nan_to_num(ends - contours[..., [0, -1], :])
    ramp = np.linspace(1, -1, contours.shape[-2]).clip(0) ** 2
    return np.asarray(contours + np.column_stack([ramp, ramp[::-1]]) @ moves, np.float32)


def resample_evenly(line: Floats, count: int) -> Floats:
    """Return (count, 2) points at equal distances along an open (point, 2) line."""
    run = np.concatenate([[0], np.cumsum(curves.compute_norms(np.diff(line, axis=0)))])
    targets = np.linspace(0, run[-1], count)
    return np.column_stack([np.interp(targets, run, line[:, axis]) for axis in range(2)])


def cut_arcs(loops: dict[int, Floats], hinges: Floats, is_ventricle: bool) -> Floats:
    """Return (frame, POINT_COUNT, 2) points on each closed (point, 2) loop, from side 0 to side 1.

    `hinges` is (frame, side, 2), and `loops` is by frame. A frame that lacks either is NaN.
    """
    arcs = np.full((len(hinges), POINT_COUNT), np.nan, complex)
    frames = [frame for frame in loops if np.isfinite(hinges[frame]).all()]
    ends, lines = hinges[frames] @ _AS_COMPLEX, []
    for frame, (start, stop) in zip(frames, ends.tolist(), strict=True):
        loop = loops[frame] @ _AS_COMPLEX
        first, last = np.abs(loop - start).argmin(), np.abs(loop - stop).argmin()
        inner = np.arange(first + 1, first + (last - first - 1) % len(loop) + 1)
        lines.append(np.concatenate([[start], loop.take(inner, mode="wrap"), [stop]]))
    if frames:
        # One interpolation serves all frames: each has its own stretch of one long line.
        points, stops = np.concatenate(lines), np.cumsum([len(line) for line in lines])[:, None]
        run = np.cumsum(np.abs(np.diff(points, prepend=0)) + 1e-6)
        starts = run[np.vstack([[0], stops[:-1]])]
        lengths, fractions = run[stops - 1] - starts, np.linspace(0, 1, POINT_COUNT)
        if is_ventricle:
            # The apex is the middle point, so that each wall keeps its points through the beat.
            dense = np.linspace(0, 1, _DENSE_COUNT)
            distances = np.abs(np.interp(starts + lengths * dense, run, points) - ends.mean(axis=1)[:, None])
            weights = np.exp((distances / distances.max(axis=1, keepdims=True) - 1) / _APEX_SOFTNESS)
            shifts = weights @ dense / weights.sum(axis=1) - 0.5
            fractions = fractions + shifts[:, None] * (1 - np.abs(2 * fractions - 1))
        arcs[frames] = np.interp(starts + lengths * fractions, run, points)
    return np.stack([arcs.real, arcs.imag], axis=-1)


def _trace_outflow(maps: Floats) -> Floats:
    """The right ventricle of a three-chamber view has no valve, so its contour starts and ends at its top."""
    loops, ends = _find_loops(maps), np.full((len(maps), 2, 2), np.nan)
    for frame, loop in loops.items():
        ends[frame] = loop[loop[:, 1].argmin()]
    return cut_arcs(loops, ends, is_ventricle=True)


def _find_loops(maps: Floats) -> dict[int, Floats]:
    """Return, by frame, the largest closed contour at probability 0.5. Each turns from x toward y."""
    y, x = np.nonzero(maps.max(axis=0) > 0.25)
    if not len(x):
        return {}
    padded = np.pad(maps[:, y.min() : y.max() + 1, x.min() : x.max() + 1], ((0, 0), (1, 1), (1, 1)))
    # One mosaic of all frames needs one call, which costs far less than a call for each.
    height, loops, areas = padded.shape[1], {}, np.zeros(len(maps))
    for line in contourpy.contour_generator(z=padded.reshape(-1, padded.shape[2])).lines(0.5):
        loop = np.asarray(line)[:-1]
        frame, area = int(loop[0, 1] // height), float(compute_polygon_areas(loop))
        if area > areas[frame]:
            loops[frame], areas[frame] = loop + np.array([x.min() - 1, y.min() - 1 - frame * height]), area
    return loops


def _trace_epicardium(maps: Floats, endocardium: Floats) -> Floats:
    """Return (frame, POINT_COUNT, 2) arcs that end beside the hinges, level with the valve."""
    loops, ends = _find_loops(maps), np.full((len(maps), 2, 2), np.nan)
    hinges = endocardium[:, [0, -1]]
    outward = (hinges - hinges[:, ::-1]) / curves.compute_norms(hinges - hinges[:, ::-1])[..., None]
    for frame, loop in loops.items():
        thickness = curves.compute_norms(loop - endocardium[frame, _BASAL_WALL_POINTS, None]).min(axis=1)
        beside = hinges[frame] + thickness[:, None] * outward[frame]
        ends[frame] = loop[curves.compute_norms(loop - beside[:, None]).argmin(axis=1)]
    return cut_arcs(loops, ends, is_ventricle=True)


def _select_smooth_points(region: int, view_name: str) -> Bools:
    """Return (POINT_COUNT,) where readers draw a smooth line: everywhere but on the septum and at an apex."""
    indices = np.arange(POINT_COUNT)
    if region not in (LEFT_CAVITY, MYOCARDIUM, RIGHT_CAVITY):
        return np.ones(POINT_COUNT, bool)
    is_septal = indices < APEX if region == RIGHT_CAVITY else (indices > APEX) & (view_name != TWO_CHAMBER)
    return np.asarray(~is_septal & (np.abs(indices - APEX) > _APEX_REACH))


def _remove_branches(contours: Floats) -> Floats:
    """Open (frame, POINT_COUNT, 2) atria with a disc that no vein admits."""
    points = contours @ _AS_COMPLEX
    middle, valve = points.mean(axis=1, keepdims=True), points[:, [0, -1]].mean(axis=1, keepdims=True)
    rays = np.hstack([points, valve]) - middle
    centres = middle + np.hstack([fraction * rays for fraction in _DISC_POSITIONS])
    offsets = points[:, :, None] - centres[:, None]
    radii = np.abs(offsets).min(axis=1, keepdims=True)
    fits = radii >= _OPENING_FRACTION * radii.max(axis=2, keepdims=True)
    excess = np.where(fits, np.abs(offsets) - radii, np.inf)
    nearest = np.take_along_axis(offsets, excess.argmin(axis=2)[..., None], axis=2)[..., 0]
    moves = np.nan_to_num(excess.min(axis=2) - _OPENING_MARGIN_PIXELS, posinf=0).clip(0)
    moves[:, :2] = moves[:, -2:] = 0
    opened = points - moves * np.exp(1j * np.angle(nearest))
    loops = dict(enumerate(np.stack([opened.real, opened.imag], axis=-1)))
    return cut_arcs(loops, contours[:, [0, -1]], is_ventricle=False)


def _smooth_shape(detected: Floats, is_smooth: Bools, iteration_count: int) -> Floats:
    """Minimise E_ext + αE_int for each of (frame, POINT_COUNT, 2) contours, between their fixed ends.

    Readers draw past the papillary muscles that indent a ventricle. So where `is_smooth`, points inside
    the contour count less in the next iteration.
    """
    bends = np.diff(np.eye(POINT_COUNT), 2, axis=0)
    stiffness = bends.T * np.where(is_smooth[1:-1], *_SHAPE_WEIGHTS) @ bends
    is_found = np.isfinite(detected).all(axis=(1, 2))
    targets, smooth = detected[is_found], detected.copy()
    weights = np.ones(targets.shape[:2])
    for _ in range(iteration_count):
        weights[:, [0, -1]] = 1e4
        system = weights[..., None] * np.eye(POINT_COUNT) + stiffness
        smooth[is_found] = fitted = np.linalg.solve(system, weights[..., None] * targets)
        excess = ((fitted - targets) * curves.compute_normals(fitted, closed=False)).sum(axis=-1).clip(0)
        weights = 1 / (1 + is_smooth * np.square(excess / _INDENTATION_PIXELS))
    return smooth


def _smooth_in_time(detected: Floats, *, cyclic: bool) -> Outline | None:
    """Minimise E_ext + γE_time for (frame, point, 2) points. Return None if too many frames are NaN."""
    is_found = np.isfinite(detected).all(axis=(1, 2))
    if len(detected) < MIN_SERIES_FRAMES:
        return Outline(detected, 0.0) if is_found.all() else None
    if is_found.mean() < _MIN_FOUND_FRACTION:
        return None
    targets = np.where(is_found[:, None, None], detected, detected[is_found].mean(axis=0))
    targets = np.ascontiguousarray(targets.swapaxes(0, 1), np.float32)
    # A point that leaves its neighbours in time is an outlier, and counts less.
    neighbours = np.pad(targets, ((0, 0), (1, 1), (0, 0)), "wrap" if cyclic else "edge")
    medians = np.median([neighbours[:, :-2], targets, neighbours[:, 2:]], axis=0)
    weights = is_found / (1 + (curves.compute_norms(targets - medians) / _OUTLIER_PIXELS) ** 4) + 1e-4
    weights = weights[..., None].astype(np.float32)
    gamma = _TEMPORAL_WEIGHT * min(len(detected) / 25, 2) ** 4
    energies = [
        Energy(lambda points: weights * points, weights * targets, weights),
        build_temporal_energy(np.zeros_like(targets), gamma, cyclic=cyclic),
    ]
    smooth = minimise_energies(energies, targets)
    moved = curves.compute_norms(smooth - targets)[:, is_found]
    return Outline(smooth.swapaxes(0, 1), float(np.sqrt(np.square(moved).mean())))
