"""EF error after one basal slice correction and five drags toward the experts' labels.

The script simulates a reviewer who sees the experts' contours and corrects the largest disagreement first. It
does not use the error of a volume or of EF.
"""

import time

import numpy as np
from patients import join_ed_and_es
from shared import load_held_out_model, read_validation_scans

import lvmesh
from lvmesh.anatomy.rings import RAY_ANGLES, RAY_DIRECTIONS
from lvmesh.corrections.dragging import MAX_REACH_FRACTION, MIN_REACH_MM, REACH_PER_MM
from lvmesh.corrections.tracing import trace_region_radii
from lvmesh.geometry.sampling import interpolate_bilinear
from lvmesh.geometry.stack import CAVITY
from lvmesh.measurements.volumes import (
    compute_ejection_fraction_percent,
    count_label_volumes_ml,
)
from lvmesh.results.corrections import BasalSlice, Drag

DRAGS = 5


def choose_base_correction(result, cavity):
    """Return the experts' basal slice for the phase that differs more from it, or None if both agree."""
    left = result.heart.left
    z, areas = left.placement.slice_z_mm, cavity.sum(axis=(2, 3)) * left.placement.stack.pixel_area_mm2
    first = np.where(areas > 0, z, np.inf).argmin(axis=1)
    deficit = areas * (1 - left.coverage)
    surplus = left.region_areas_mm2[0] * (z < z[first, None])
    wrong_mm2 = (deficit + surplus).sum(axis=1)
    frame = int(wrong_mm2.argmax())
    phase = "ed" if frame == result.measurements.ed_frame else "es"
    return BasalSlice(phase, int(first[frame])) if wrong_mm2[frame] > 1 else None


def trace_expert_radii(left, cavity, planes):
    """Return the (plane, ray) radii of the experts' endocardium along the mesh's rays."""
    placement, (frame, index) = left.placement, np.nonzero(planes)

    def sample_membership(points):
        in_stack = points @ placement.axes[:2, :2].T + placement.shifts_mm[index, None, None]
        plane = np.ravel_multi_index((frame, index), planes.shape)[:, None, None]
        return interpolate_bilinear(
            cavity.view(np.uint8), plane, *np.moveaxis(in_stack / placement.stack.pixel_mm, -1, 0)
        )

    return trace_region_radii(
        sample_membership, left.contours.centre_mm[planes], np.full(len(frame), 60.0), 240
    )


def choose_drag(result, cavity):
    """Return the drag onto the experts' contour that corrects the largest fraction of a phase's cavity."""
    left = result.heart.left
    planes = left.has_cavity & cavity.any(axis=(2, 3))
    mesh_radii, expert_radii = left.contours.endo_mm[planes], trace_expert_radii(left, cavity, planes)
    # (plane, dragged ray, ray) approximate residual of the contour after each drag.
    errors = expert_radii - mesh_radii
    apart_rad = np.abs((RAY_ANGLES[:, None] - RAY_ANGLES + np.pi) % (2 * np.pi) - np.pi)
    reach_rad = np.minimum(
        (MIN_REACH_MM + REACH_PER_MM * np.abs(errors)) / mesh_radii, 2 * np.pi * MAX_REACH_FRACTION
    )
    follows = np.square(np.cos(np.pi / 2 * np.minimum(apart_rad / reach_rad[..., None], 1)))
    residual = np.abs(errors[:, None] - errors[..., None] * follows)
    corrected = ((np.abs(errors)[:, None] - residual) * mesh_radii[:, None]).sum(axis=2)
    fractions = corrected / left.region_volumes_ml[0, np.nonzero(planes)[0], None]
    plane, ray = np.unravel_index(fractions.argmax(), fractions.shape)
    frame, index = np.argwhere(planes)[plane].tolist()
    points = (
        left.contours.centre_mm[frame, index]
        + np.c_[[mesh_radii[plane, ray], expert_radii[plane, ray]]] * RAY_DIRECTIONS[ray]
    )
    start, end = left.placement.to_slices(points)[index].tolist()
    return Drag(frame, index, "endocardium", tuple(start), tuple(end))


def simulate_review(result, scan):
    """Return the (step, measure) errors of EF, EDV and ESV, and the CPU seconds of each correction."""
    cavity, results, seconds = scan.labels == CAVITY, [result], []
    for choose in (choose_base_correction, *[choose_drag] * DRAGS):
        if correction := choose(result, cavity):
            start = time.process_time()
            result = result.correct(correction)
            seconds.append(time.process_time() - start)
        results.append(result)
    edv, esv = count_label_volumes_ml(scan.labels, scan.cine.stack)[0]
    measures = [
        [item.measurements.ef_percent, item.measurements.edv_ml, item.measurements.esv_ml] for item in results
    ]
    return np.array(measures) - [compute_ejection_fraction_percent(edv, esv), edv, esv], seconds


def main():
    model = load_held_out_model(__doc__)
    scans = join_ed_and_es(read_validation_scans(model))
    errors, seconds = zip(
        *(simulate_review(lvmesh.segment(scan.cine, model=model), scan) for scan in scans), strict=True
    )
    sizes = np.abs(errors)
    print(f"{len(scans)} patients; {sum(len(item) > DRAGS for item in seconds)} needed a base decision.\n")
    print("| After | EF, points | Share left | Worst EF | EDV, mL | ESV, mL |\n|---|---|---|---|---|---|")
    names = ["No correction", "The base decision", *(f"{n} drag{'s' * (n > 1)}" for n in range(1, DRAGS + 1))]
    for name, (ef, edv, esv), worst in zip(names, sizes.mean(axis=0), sizes[..., 0].max(axis=0), strict=True):
        fraction = 100 * ef / sizes[:, 0, 0].mean()
        print(f"| {name} | {ef:.2f} | {fraction:.0f} % | {worst:.1f} | {edv:.1f} | {esv:.1f} |")


if __name__ == "__main__":
    main()
