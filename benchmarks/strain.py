"""Strain against known motion, and its invariance to the storage order of real cines."""

import tempfile
import time
from pathlib import Path

import numpy as np
from shared import parse_benchmark_arguments, read_validation_scans, unpack_dicom_cines

import lvmesh
from lvmesh.anatomy.heart import Heart
from lvmesh.evaluation.strain import (
    compute_true_strain,
    compute_wall_volume_change_percent,
    generate_storage_variants,
)
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.phantom.views import generate_viewed_phantom
from lvmesh.phantom.warp import Warp
from lvmesh.readers import Study, read_study
from lvmesh.tracking.long_axis import ShortAxis, track_views
from lvmesh.tracking.slices import track_slices
from lvmesh.tracking.valve import bound_heart


def print_errors(title, errors, target):
    """A null measure has a NaN error, and counts as outside `target`."""
    sizes = np.abs(errors)
    print(
        f"{title}: bias {np.nanmean(errors):+.2f}, mean error {np.nanmean(sizes):.2f},"
        f" worst {np.nanmax(sizes):.2f}, {np.sum(sizes <= target)} of {len(sizes)} within {target},"
        f" {np.isnan(sizes).sum()} null"
    )


def benchmark_warps(model):
    """Warp each validation ED volume once. Every second one has an akinetic sector."""
    random = np.random.default_rng(0)
    scans = [scan for scan in read_validation_scans(model) if scan.phase == "ED"]
    settings = [
        random.permutation(np.linspace(low, high, len(scans)))
        for low, high in ((0.05, 0.25), (0, 15), (15, 50), (0.02, 0.05))
    ]
    errors, segments, detected, flagged_count = [], ([], []), [], 0
    for index, (scan, shortening, twist_deg, frames, noise) in enumerate(zip(scans, *settings, strict=True)):
        akinetic = index % 2
        warp = Warp.from_labels(
            scan.cine, scan.labels[0], shortening, twist_deg, 36.0 * index if akinetic else None
        )
        result = lvmesh.segment(warp.generate_cine(scan.cine, round(frames), noise, index), model=model)
        strain, truth = (
            result.measurements.strain,
            compute_true_strain(warp, result.ventricle, result.measurements.ed_frame),
        )
        names = ("circumferential_percent", "radial_percent", "twist_deg")
        errors.append(
            np.array([getattr(strain, name) for name in names], float)
            - [getattr(truth, name) for name in names]
        )
        expected = truth.segments_percent
        measured = np.array(
            [strain.segments[n - 1].circumferential_percent if strain.segments else None for n in expected],
            float,
        )
        segments[akinetic].extend(measured - list(expected.values()))
        if akinetic:  # The segment with the least strain must have under a third of the peak true strain.
            detected.append(list(expected.values())[np.nanargmax(measured)] > min(expected.values()) / 3)
        flagged_count += strain.quality.status != "ok"
        print(
            scan.name,
            f"{shortening:.2f} {twist_deg:.0f}° {frames:.0f} frames",
            errors[-1].round(1),
            flush=True,
        )
    for name, column, target in zip(names, np.array(errors).T, (1.5, 5, 1.5), strict=True):
        print_errors(name, column, target)
    for title, values in zip(
        ("segments, even beat", "segments, akinetic sector"), map(np.array, segments), strict=True
    ):
        print_errors(title, values, 3)
    print(f"akinetic sector found in {sum(detected)} of {len(detected)}; tracking flagged in {flagged_count}")


def benchmark_static_cines(model):
    peaks = []
    for index, scan in enumerate([scan for scan in read_validation_scans(model) if scan.phase == "ED"]):
        cine = Warp.from_labels(scan.cine, scan.labels[0], 0, 0).generate_cine(scan.cine, 15, 0.03, index)
        strain = lvmesh.segment(cine, model=model).measurements.strain
        peaks.append((strain.circumferential_percent, strain.radial_percent))
    for name, column in zip(("circumferential", "radial"), np.array(peaks, float).T, strict=True):
        print_errors(f"still cine, {name}", column, 1)


def benchmark_phantoms(model):
    random = np.random.default_rng(0)
    rows = []
    for seed, ef_percent in enumerate(np.linspace(30, 70, 8)):
        heart = generate_viewed_phantom(
            ef_percent=ef_percent,
            edv_ml=300 - 2.6 * ef_percent,
            descent_mm=ef_percent / 4.5,
            tilt_deg=random.uniform(4, 14),
            base_offset_mm=random.uniform(-5, 5),
            view_shift_mm=6,
            view_frames=tuple(random.choice([16, 20, 25], 3)),
            seed=100 + seed,
        )
        measured = lvmesh.segment(
            Study.from_cine(heart.cine).replace_views(heart.views), model=model
        ).measurements
        # With true short-axis contours, the remaining error is that of the valve and the apex.
        left = heart.build_sliced_ventricle()
        stack = ShortAxis(heart.cine, left, (measured.ed_frame, measured.es_frame))
        bounded = bound_heart(Heart(left), track_views(heart.views, model.long_axis, stack=stack))
        cavity_ml = bounded.left.region_volumes_ml[0]
        estimates = [
            measured.strain.longitudinal_percent,
            measured.strain.mapse_mm,
            measured.valve_plane.ef_percent,
        ]
        estimates += [
            measured.ef_percent,
            compute_ejection_fraction_percent(cavity_ml.max(), cavity_ml.min()),
        ]
        truth = [heart.longitudinal_percent, heart.tissue.descent_mm, *[ef_percent] * 3]
        rows.append(np.array(estimates, float) - truth)
        print(f"EF {ef_percent:.0f}", rows[-1].round(1), flush=True)
    titles = ("longitudinal", "excursion", "EF", "EF by the slices alone", "EF with true contours")
    for title, column, target in zip(titles, np.array(rows).T, (1.5, 1, 1.5, 1.5, 1.5), strict=True):
        print_errors(title, column, target)


def benchmark_real_cines(model):
    names = ("circumferential_percent", "radial_percent", "longitudinal_percent", "twist_deg", "mapse_mm")
    with tempfile.TemporaryDirectory() as directory:
        for name, path in unpack_dicom_cines(Path(directory)).items():
            study = read_study(path)
            results = [
                lvmesh.segment(item, model=model) for item in (study, *generate_storage_variants(study))
            ]
            values = np.array(
                [[getattr(item.measurements.strain, key) for key in names] for item in results], float
            )
            print(
                name,
                dict(zip(names, values[0].round(1).tolist(), strict=True)),
                results[0].measurements.strain.quality.reasons,
            )
            print(
                "  another first frame, then storage order, changes them by",
                (values[1:] - values[0]).round(2).tolist(),
            )
            started = time.process_time()
            track_slices(study.cine, results[0].ventricle, cyclic=True)
            print(f"  tracking the slices takes {1000 * (time.process_time() - started):.0f} ms of CPU")
            if study.long_axis:
                change = compute_wall_volume_change_percent(results[0].motion)
                print(f"  the tracked wall's volume changes by up to {change:.1f} %")


if __name__ == "__main__":
    parts = {
        "warps": benchmark_warps,
        "still": benchmark_static_cines,
        "phantoms": benchmark_phantoms,
        "cines": benchmark_real_cines,
    }
    model, selected = parse_benchmark_arguments(__doc__, tuple(parts))
    for name in selected:
        parts[name](model)
