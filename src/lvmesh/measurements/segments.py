"""The 17 AHA segments, and the wall's thickness and motion in each."""

from dataclasses import dataclass

import numpy as np

from lvmesh.anatomy.mesh import Mesh, has_wall
from lvmesh.anatomy.rings import ENDO, ENDO_LEVELS, RAY_DIRECTIONS, RAYS
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats, Ints
from lvmesh.measurements.measurements import Segment
from lvmesh.measurements.wall import RING_LENGTH_FRACTIONS, compute_wall_thickness_mm, find_first_closed_ring
from lvmesh.tracking.outflow import find_outflow_in_contours

CAP = 17
MIN_SLICE_COUNT = 3
"""One slice for each of the basal, mid and apical thirds."""
RAY_DEGREES = 90 + np.arange(RAYS) * (360 / RAYS)
"""AHA angles: mid-anterior is at 0°, mid-septum at 90°."""


@dataclass(frozen=True)
class Third:
    """A band of equal sectors, numbered from `first`. The first is centred on the anterior wall."""

    name: str
    first: int
    walls: tuple[str, ...]

    def assign_segments(self, degrees: Floats) -> Ints:
        count = len(self.walls)
        return np.asarray(self.first + np.floor(degrees * count / 360 + 0.5).astype(int) % count)


_SIX_WALLS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
THIRDS = (
    Third("basal", 1, _SIX_WALLS),
    Third("mid", 7, _SIX_WALLS),
    Third("apical", 13, ("anterior", "septal", "inferior", "lateral")),
)
NAMES = (*(f"{third.name} {wall}" for third in THIRDS for wall in third.walls), "apex")


def explain_missing_segments(ventricle: Ventricle) -> str | None:
    """Return a note on why AHA segments cannot be assigned, or None if they can."""
    if not ventricle.placement.sides_known:
        cause = "neither the header nor the image distinguishes the anterior wall from the inferior"
    elif not ventricle.placement.is_septum_detected:
        cause = "no right ventricle was seen to show where the septum is"
    elif not ventricle.has_epicardium.any():
        cause = "no frame has an epicardium"
    elif (ventricle.has_cavity & has_wall(ventricle.contours).all(axis=-1)).sum(
        axis=1
    ).max() < MIN_SLICE_COUNT:
        cause = f"fewer than {MIN_SLICE_COUNT} slices show a full ring of wall"
    else:
        return None
    return f"AHA segments are left out: {cause}."


def assign_vertex_segments(ventricle: Ventricle, ed_frame: int) -> Ints:
    """(vertex,) AHA numbers; 0 above the first full ring of wall."""
    rings = _assign_ring_segments(ventricle.mesh, ed_frame, RAY_DEGREES)
    numbers = np.full(ventricle.mesh.template.vertex_count, CAP, np.uint8)
    for surface in ventricle.mesh.template.surfaces:
        numbers[surface.grid[: ENDO.rings]] = rings
    return numbers


def find_segment(ventricle: Ventricle, ed_frame: int, slice_index: int, ray: int) -> int | None:
    """Return the AHA number at one ray of one slice; None if there is no segment at that level."""
    if explain_missing_segments(ventricle):
        return None
    heights_mm = ventricle.mesh.heights_mm[ed_frame, : ENDO.rings]
    ring = np.abs(heights_mm - ventricle.placement.slice_z_mm[slice_index]).argmin()
    return int(_assign_ring_segments(ventricle.mesh, ed_frame, RAY_DEGREES)[ring, ray]) or None


def measure_segments(ventricle: Ventricle, ed_frame: int | None, es_frame: int | None) -> tuple[Segment, ...]:
    """Average over each segment's endocardium, in two mesh frames. A segment outside the stack has None."""
    mesh = ventricle.mesh.select_frames([frame for frame in (ed_frame, es_frame) if frame is not None])
    has_ed, has_es = (frame is not None and ventricle.has_epicardium[frame] for frame in (ed_frame, es_frame))
    weights = _compute_segment_weights(mesh, ventricle.placement.edges_z_mm)
    thickness = compute_wall_thickness_mm(mesh)[:, ENDO.vertices]
    outward = np.r_[np.tile(np.c_[RAY_DIRECTIONS, np.zeros(RAYS)], (ENDO.rings, 1)), [[0, 0, 1]]]
    motion = ((mesh.vertices[0] - mesh.vertices[-1])[ENDO.vertices] * outward).sum(axis=-1)
    # The outflow tract would read as a septum that does not thicken. Its thickness counts, as a scar's must.
    outflow = find_outflow_in_contours(
        mesh.rows[:, : ENDO.rings], ENDO_LEVELS[None, :-1], is_septum_detected=True
    )
    is_muscle = np.append(~outflow, True)

    def measure_segment(number: int, name: str, weight: Floats) -> Segment:
        if not weight.any():
            return Segment(number, name, None, None, None, None)
        ed, es, motion_mm = (
            float(np.average(v, weights=weight)) for v in (thickness[0], thickness[-1], motion)
        )
        # The slices do not show how the apex moves along the axis; long-axis views do.
        has_motion = len(mesh) == 2 and (number < CAP or ventricle.base_slope is not None)
        ed_sum, es_sum = (thickness[[0, -1]] @ (weight * is_muscle)).tolist()
        return Segment(
            number,
            name,
            ed if has_ed else None,
            es if has_es else None,
            100 * (es_sum / ed_sum - 1) if has_ed and has_es and ed_sum else None,
            motion_mm if has_motion else None,
        )

    return tuple(map(measure_segment, range(1, CAP + 1), NAMES, weights, strict=True))


def _assign_ring_segments(mesh: Mesh, ed_frame: int, degrees: Floats) -> Ints:
    """(ring, ray) AHA numbers, in equal thirds from the first full ring to the cavity's apex."""
    top = ENDO_LEVELS[find_first_closed_ring(mesh, ed_frame)]
    third = np.floor(3 * (ENDO_LEVELS[:-1] - top) / (1 - top) + 1e-9).astype(int)
    return np.asarray(
        np.where(third[:, None] < 0, 0, np.stack([t.assign_segments(degrees) for t in THIRDS])[third])
    )


def _compute_segment_weights(mesh: Mesh, slab_edges_mm: Floats) -> Floats:
    """Return (segment, endocardial vertex) averaging weights, for a `mesh` whose first frame is ED."""
    numbers = np.arange(1, CAP)[:, None, None]
    # A ray on the border between two segments counts half for each.
    membership = np.mean(
        [_assign_ring_segments(mesh, 0, RAY_DEGREES + side) == numbers for side in (-1, 1)], axis=0
    )
    heights = mesh.heights_mm[0, : ENDO.rings + 1]
    is_scanned = (heights >= slab_edges_mm.min()) & (heights <= slab_edges_mm.max())
    is_walled = has_wall(mesh.rows[:, : ENDO.rings]).all(axis=0)
    weights = np.zeros((CAP, ENDO.apex + 1))
    weights[:-1, :-1] = (membership * is_walled * (RING_LENGTH_FRACTIONS * is_scanned[:-1])[:, None]).reshape(
        CAP - 1, -1
    )
    weights[-1, -1] = is_scanned[-1]
    return weights
