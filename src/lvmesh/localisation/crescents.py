"""The right ventricle's outline in each slice, found on a fan of rays from the left ventricle's centre."""

import numpy as np

from lvmesh.anatomy.polygons import compute_arc_lengths, compute_lengths, sample_polygons
from lvmesh.anatomy.right import FREE_WALL, SEPTAL_WALL
from lvmesh.anatomy.septum import MIN_WIDTH_MM, Epicardium
from lvmesh.arrays import Bools, Floats, Ints
from lvmesh.evidence.right import RightSlices
from lvmesh.localisation.extent import find_best_run

_FAN = np.linspace(-1, 1, 36, dtype=np.float32)
_WIDEST_FAN_RAD = 2.2
_OUTWARD = np.linspace(0, 1, 14, dtype=np.float32) ** 1.5
"""Fractions of a ray's length: dense near the septum, where the cavity can be a slit."""
_EMPTY_RAY_COST_MM = 5.0
"""A second pool is joined if its width, summed over its rays, exceeds this per empty ray between."""
INSERTION_SLOPE = 1.0
"""An insertion is where the outline leaves the epicardium more steeply than this."""
_INSERTION_BLUR_MM = 1.0
"""Lets an insertion slide between rays, so that it does not jump from frame to frame."""


def find_crescents(slices: RightSlices, is_detected: Bools, wall: Epicardium) -> Floats:
    """Return (plane, corner, 2) corresponding outlines in the planes where (frame, slice) `is_detected`."""
    plane = np.flatnonzero(is_detected)
    areas, centres = slices.evidence.regions
    size_mm = np.sqrt(areas[is_detected] / np.pi, dtype=np.float32)
    centres = slices.placement.from_slices(centres)[is_detected][:, 0].astype(np.float32)
    offsets = centres - wall.centre_mm
    toward, apart_mm = np.arctan2(offsets[:, 1:], offsets[:, :1]), compute_lengths(offsets)[:, None]
    # In slices without a wall, the fan's origin is moved away from the cavity.
    apart_mm = np.where(wall.present[:, None], apart_mm, np.maximum(apart_mm, 1.5 * size_mm))
    poles = centres - apart_mm * _to_directions(toward[:, 0])

    angles = toward + np.minimum(6 * size_mm / np.maximum(apart_mm, 1), _WIDEST_FAN_RAD) * _FAN
    wall_mm = wall.interpolate_radii(angles) * wall.present[:, None]
    near = np.maximum(wall_mm + MIN_WIDTH_MM / 2, apart_mm - 3 * size_mm - 3)
    far = np.maximum(apart_mm, wall_mm) + 2.5 * size_mm + 3
    along = near.reshape(-1, 1) + (far - near).reshape(-1, 1) * _OUTWARD
    rays = plane.repeat(len(_FAN)), poles.repeat(len(_FAN), axis=0), _to_directions(angles).reshape(-1, 2)
    inner, outer = (
        ends.reshape(angles.shape) for ends in _find_chords(slices.sample_excess(*rays, along), along)
    )

    angles, inner, outer, within = _join_regions(angles, inner, outer, np.maximum(apart_mm, near))
    directions = _to_directions(angles)
    outline = np.concatenate(
        [outer[..., None] * directions, (inner[..., None] * directions)[:, ::-1]], axis=1
    )
    gap_mm = inner - wall.interpolate_radii(angles) * wall.present[:, None]
    around_mm = (angles - toward) * inner.mean(axis=1, keepdims=True)
    return np.asarray(poles[:, None] + _distribute_corners(outline, around_mm, gap_mm, within))


def respace_rings(rings_mm: Floats) -> Floats:
    """Return (plane, corner, 2) rings with the same insertions, and evenly spaced corners between them."""
    arcs = compute_arc_lengths(rings_mm)
    return _interpolate_corners(rings_mm, arcs[:, :1], arcs[:, FREE_WALL.stop - 1, None], arcs[:, -1:])


def _to_directions(angles_rad: Floats) -> Floats:
    return np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=-1)


def _find_chords(excess: Floats, along_mm: Floats) -> tuple[Floats, Floats]:
    """Return the (ray,) ends of the longest run of positive (ray, sample) `excess`; equal if none."""
    count = excess.shape[1]
    sample = np.arange(count, dtype=np.int8)
    run = sample - np.maximum.accumulate(np.where(excess > 0, np.int8(-1), sample), axis=1)
    start = count * np.arange(len(excess))
    last = start + run.argmax(axis=1)
    first = last - np.maximum(run.take(last), 1) + 1

    def interpolate_edge(inside: Ints, outside: Ints) -> Floats:
        fraction = excess.take(inside) / np.maximum(excess.take(inside) - excess.take(outside), 1e-6)
        return np.asarray(
            along_mm.take(inside) + fraction.clip(0, 1) * (along_mm.take(outside) - along_mm.take(inside))
        )

    return interpolate_edge(first, np.maximum(first - 1, start)), interpolate_edge(
        last, np.minimum(last + 1, start + count - 1)
    )


def _join_regions(
    angles_rad: Floats, inner_mm: Floats, outer_mm: Floats, fallback_mm: Floats
) -> tuple[Floats, Floats, Floats, Bools]:
    """Clamp the (plane, ray) fan to the crescent's ends. The last result marks the rays within them."""
    hit = outer_mm > inner_mm
    first, last = (
        end[:, None] for end in find_best_run(np.where(hit, outer_mm - inner_mm, -_EMPTY_RAY_COST_MM))
    )
    ray = np.arange(len(_FAN))
    # An empty ray between two pools gets a thin bridge, at the radius of the last ray that hit one.
    source = np.maximum.accumulate(np.where(hit, ray, 0), axis=1).clip(first, last)
    inner = np.take_along_axis(np.where(hit, inner_mm, fallback_mm), source, 1)
    width = np.take_along_axis(outer_mm - inner_mm, ray.clip(first, last), 1)
    step_rad = angles_rad[:, 1:2] - angles_rad[:, :1]
    angles = angles_rad[:, :1] + step_rad * ray.clip(first - 0.4, last + 0.4).astype(np.float32)
    return angles, inner, inner + np.maximum(width, MIN_WIDTH_MM), (ray >= first - 1) & (ray <= last + 1)


def _distribute_corners(outline: Floats, around_mm: Floats, gap_mm: Floats, within: Bools) -> Floats:
    """Return the template's corners on (plane, 2 × ray, 2) outlines: free wall first, then septum."""
    arcs = compute_arc_lengths(outline)
    lap, septal_arcs = arcs[:, -1:], arcs[:, -2 : len(_FAN) - 1 : -1]

    def locate_insertion(side: int) -> Floats:
        score = np.where(within, side * around_mm - gap_mm / INSERTION_SLOPE, -np.inf) / _INSERTION_BLUR_MM
        weights = np.exp((score - score.max(axis=1, keepdims=True)).clip(-30))
        return np.asarray(np.average(septal_arcs, axis=1, weights=weights, keepdims=True))

    anterior, inferior = locate_insertion(-1), locate_insertion(1)
    # Even a cavity that only touches the wall has a septal side of some length.
    short = np.maximum(0.15 * lap - (anterior - inferior), 0) / 2
    anterior, inferior = anterior + short, inferior - short
    return _interpolate_corners(outline, anterior - lap, inferior, anterior)


def _interpolate_corners(outline: Floats, start: Floats, inferior: Floats, anterior: Floats) -> Floats:
    """Return evenly spaced corners between the insertions, given as (plane, 1) arc lengths."""
    free = np.linspace(start, inferior, FREE_WALL.stop, axis=1)[..., 0]
    septal = np.linspace(inferior, anterior, SEPTAL_WALL.stop - SEPTAL_WALL.start + 2, axis=1)[:, 1:-1, 0]
    return sample_polygons(outline, np.concatenate([free, septal], axis=1))
