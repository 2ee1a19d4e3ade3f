"""The repeatability of each short-axis strain in Sunnybrook's 32 cines, and agreement with its experts."""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from shared import DATA, load_held_out_model

import lvmesh
from lvmesh.anatomy.polygons import compute_polygon_areas
from lvmesh.anatomy.rings import ENDO
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.measurements.definitions import get_nested_value
from lvmesh.readers import read_study

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from sources import (
    is_validation_patient,
    read_sunnybrook_phases,
    read_sunnybrook_polygons,
    write_sunnybrook_cine,
)

CURVE_PATHS = {
    "circumferential": ["circumferential.percent"],
    "radial": ["radial.percent"],
    "twist": ["twist_curve_deg"],
    "segments, circumferential": [f"segments.{index}.circumferential.percent" for index in range(16)],
    "segments, radial": [f"segments.{index}.radial.percent" for index in range(16)],
}
TIMING_NAMES = ("systolic_rate_per_s", "early_diastolic_rate_per_s", "time_to_peak_ms")


def collect_values(result, *, is_reversed=False):
    """Return arrays by measure, with NaN for null. A reversed cine's peaks are those of true systole."""
    measured, step = result.measurements, -1 if is_reversed else 1
    frames = list(range(len(measured.frames)))[::step]
    cardiac_cycle = CardiacCycle(
        len(frames), frames[measured.ed_frame], frames[measured.es_frame], None, None
    )
    values = {}
    for name, paths in CURVE_PATHS.items():
        curves = (get_nested_value(measured.strain, path) for path in paths)
        values[name] = [
            curve and cardiac_cycle.find_systolic_peak(np.array(curve[::step])) for curve in curves
        ]
    values["right ventricle"] = [measured.strain.right_circumferential_percent]
    for name in TIMING_NAMES:
        values[name] = [None if is_reversed else get_nested_value(measured.strain, f"circumferential.{name}")]
    return {name: np.array(items, float) for name, items in values.items()}


def measure_differences(result, model):
    """Return, by test and then by measure, the differences between two results of one cine."""
    cine, original = result.cine, collect_values(result)
    even, odd = (
        collect_values(
            lvmesh.segment(
                replace(cine, voxels=cine.voxels[start::2].copy(), times_ms=cine.times_ms[start::2]),
                model=model,
            )
        )
        for start in (0, 1)
    )
    reversed_result = lvmesh.segment(replace(cine, voxels=cine.voxels[::-1].copy()), model=model)
    backward = collect_values(reversed_result, is_reversed=True)
    dropped = [
        collect_values(result.correct(exclude_slices=[index])) for index in result.motion.slice_indices
    ]
    return {
        "odd against even": {name: odd[name] - even[name] for name in original},
        "worst dropped slice": {
            name: np.fmax.reduce([abs(item[name] - original[name]) for item in dropped]) for name in original
        },
        "reversed": {name: backward[name] - original[name] for name in original},
    }


def compare_with_experts(result, directory):
    """Return the (measured, expert) circumferential strain of the endocardium, then of the mid-wall.

    A contour's length is that of a circle of its area. The experts drew no epicardium at ES, so their
    mid-wall assumes that the wall keeps its area in each slice.
    """
    ed, es = read_sunnybrook_phases(directory)
    inner, outer = (read_sunnybrook_polygons(directory, kind) for kind in ("endocardium", "epicardium"))
    indices = [i for i in result.motion.slice_indices if {(ed, i), (es, i)} <= {*inner} and (ed, i) in outer]
    ed_inner, es_inner, ed_outer = (
        np.sqrt([abs(compute_polygon_areas(polygons[frame, index][0])) for index in indices])
        for polygons, frame in ((inner, ed), (inner, es), (outer, ed))
    )
    ed_middle = (ed_inner + ed_outer) / 2
    es_middle = np.sqrt(es_inner**2 + ed_middle**2 - ed_inner**2)
    left, motion = result.ventricle, result.motion
    heights_mm = left.mesh.heights_mm[motion.ed_frame, : ENDO.rings]
    rings = ENDO.grid[np.abs(heights_mm - left.placement.slice_z_mm[indices, None]).argmin(axis=1)]
    tracked = np.sqrt(np.abs(compute_polygon_areas(motion.vertices_mm[[ed, es]][:, rings, :2])))
    pairs = tracked, (ed_inner, es_inner), (ed_middle, es_middle)
    endocardium, expert, expert_middle = (100 * (after.sum() / before.sum() - 1) for before, after in pairs)
    return (endocardium, expert), (result.measurements.strain.circumferential_percent, expert_middle)


def print_summary(title, rows):
    results, differences, comparisons, codes = zip(*rows, strict=True)
    print(f"\n{title}: {len(rows)} cines; findings {dict(Counter(chain(*codes)))}")
    for name in results[0]:
        values = np.concatenate([item[name] for item in results])
        print(
            f"{name}: {np.nanmean(values):.2f} ± {np.nanstd(values):.2f}, {np.nanmin(values):.1f} to"
            f" {np.nanmax(values):.1f}, {np.isnan(values).sum()} null"
        )
        for test in differences[0]:
            changes = np.concatenate([item[test][name] for item in differences])
            if len(changes := changes[np.isfinite(changes)]):
                print(
                    f"  {test}: RMS {np.sqrt(np.mean(changes**2)):.2f}, "
                    f"worst {abs(changes).max():.1f} (n {len(changes)})"
                )
    for name, pairs in zip(
        ("endocardium", "mid-wall"), np.array(comparisons, float).swapaxes(0, 1), strict=True
    ):
        errors, correlation = pairs[:, 0] - pairs[:, 1], np.corrcoef(pairs.T)[0, 1]
        print(
            f"{name} against the experts: {errors.mean():+.1f} ± {errors.std(ddof=1):.1f},"
            f" r {correlation:.3f}"
        )


if __name__ == "__main__":
    model, rows = load_held_out_model(__doc__), {}
    for directory in sorted(DATA.glob("sunnybrook/SC-*")):
        with tempfile.TemporaryDirectory() as scratch:
            # The cines cover the whole cycle, as their DICOM headers state and a NIfTI file cannot.
            cine = replace(read_study(write_sunnybrook_cine(directory, Path(scratch))).cine, whole_cycle=True)
        result = lvmesh.segment(cine, model=model)
        values, codes = (
            collect_values(result),
            [item.code for item in result.measurements.strain.quality.doubts],
        )
        rows[directory.name] = (
            values,
            measure_differences(result, model),
            compare_with_experts(result, directory),
            codes,
        )
        peaks = (
            f"{name} {items[0]:.1f}"
            for name, items in values.items()
            if len(items) == 1 and name not in TIMING_NAMES
        )
        print(
            directory.name, f"EF {result.measurements.ef_percent:.0f}", *peaks, *codes, sep="; ", flush=True
        )
    print_summary("All patients", list(rows.values()))
    print_summary("Validation patients", [row for name, row in rows.items() if is_validation_patient(name)])
