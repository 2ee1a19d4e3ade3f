"""Whole heartbeats: the real cines against their experts' contours, the 4D ablation, and phantoms."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from matplotlib.path import Path as Polygon
from shared import load_held_out_model, read_validation_scans, unpack_cines

import lvmesh
from lvmesh import pipeline
from lvmesh.adaptation.series import SCHEMES
from lvmesh.anatomy.raster import draw_labels
from lvmesh.cores import count_available_cores
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.phantom import generate_phantom
from lvmesh.readers import read_study


def read_expert_cavities(study, cine, first_pixel=0):
    """Return (frame, slice, y, x) cavity masks from Sunnybrook's polygons, matched by image."""
    cavities = np.zeros(cine.voxels.shape, bool)
    pixels = np.indices(cavities.shape[2:])[::-1].reshape(2, -1).T
    for path in (study.parent / "contours" / "i-contours").iterdir():
        image = pydicom.dcmread(study / f"{int(path.name.split('-')[2])}.dcm").pixel_array
        (index,) = np.argwhere((cine.voxels == image).all(axis=(2, 3)))
        cavities[tuple(index)] = (
            Polygon(np.loadtxt(path) - first_pixel).contains_points(pixels).reshape(image.shape)
        )
    return cavities


def compare_with_experts(labels, cavities):
    """Return Dice and EF error on the contoured slices, and the other slices that `labels` has."""
    sizes = cavities.sum(axis=(1, 2, 3))
    es, ed = np.argsort(sizes)[-2:]
    is_contoured = cavities.any(axis=(2, 3))
    predicted = [(labels[frame] == 1) & is_contoured[frame, :, None, None] for frame in (ed, es)]
    return {
        "dice_ed": compute_dice(predicted[0], cavities[ed]),
        "dice_es": compute_dice(predicted[1], cavities[es]),
        "ef_error": compute_ejection_fraction_percent(predicted[0].sum(), predicted[1].sum())
        - compute_ejection_fraction_percent(sizes[ed], sizes[es]),
        "expert_es": int(es),
        "slices_beyond": [
            np.flatnonzero((labels[f] == 1).any(axis=(1, 2)) & ~is_contoured[f]).tolist() for f in (ed, es)
        ],
    }


def measure_volume_curve(ventricle, cyclic):
    cavity, wall = ventricle.region_volumes_ml
    second_differences = np.diff(np.pad(cavity, 1, "wrap") if cyclic else cavity, 2)
    return {
        "ef": compute_ejection_fraction_percent(cavity.max(), cavity.min()),
        "es": int(cavity.argmin()),
        "wall_variation": 100 * wall.std() / wall.mean(),
        "largest_bend": 100 * np.abs(second_differences).max() / cavity.max(),
        "jitter_mm": np.linalg.norm(np.diff(ventricle.mesh.vertices, 2, axis=0), axis=-1).mean(),
    }


def print_figures(title, figures):
    print(
        title,
        *(f"{k} {v:.3f}" if isinstance(v, float | np.floating) else f"{k} {v}" for k, v in figures.items()),
        sep="; ",
    )


def benchmark_cine(name, path, model, scans):
    cine = read_study(path).cine
    series_options = SeriesOptions.from_cine(cine, lvmesh.Options(), exact=False)
    cavities = read_expert_cavities(path, cine) if name.startswith("SC") else None
    single_frames = [scan for scan in scans if name.startswith(scan.patient)]
    for features in ("network", "profile"):
        start = pipeline.observe_image(cine, model, features, lvmesh.Options(), count_available_cores()).start
        for scheme in SCHEMES:
            ventricle = pipeline.adapt_left_ventricle(start, model, series_options, scheme)
            labels, figures = draw_labels(ventricle), measure_volume_curve(ventricle, series_options.cyclic)
            figures |= {} if cavities is None else compare_with_experts(labels, cavities)
            for scan in single_frames:
                frame = np.abs(cine.voxels - scan.cine.voxels).sum(axis=(1, 2, 3)).argmin()
                figures |= {
                    f"{scan.phase}_{k}": compute_dice(labels[frame] == k, scan.labels[0] == k) for k in (1, 2)
                }
            print_figures(f"{name} {features} {scheme}", figures)
    if cavities is not None:
        labels = lvmesh.segment(cine, model=model).labels
        print_figures(
            f"{name}, polygons counted from 1",
            compare_with_experts(labels, read_expert_cavities(path, cine, 1)),
        )
    for scan in single_frames:
        labels = lvmesh.segment(scan.cine, model=model).labels
        print_figures(
            f"{scan.name} alone",
            {f"{scan.phase}_{k}": compute_dice(labels == k, scan.labels == k) for k in (1, 2)},
        )
    rolled = (replace(cine, voxels=np.roll(cine.voxels, step, axis=0)) for step in (0, 3, 8))
    ef = [lvmesh.segment(rolled_cine, model=model).measurements.ef_percent for rolled_cine in rolled]
    print_figures(name, {"EF's range over starting frames": np.ptp(ef)})


def benchmark_phantoms(model):
    for descent_mm in (0, 10):
        errors = []
        for ef, frames in ((15, 12), (30, 50), (45, 20), (60, 30), (75, 12), (75, 50)):
            phantom = generate_phantom(
                ef_percent=ef, frames=frames, ed_frame=3, descent_mm=descent_mm * ef / 60
            )
            result = lvmesh.fit(replace(phantom.cine, voxels=phantom.labels), model=model)
            errors.append(result.measurements.ef_percent - ef)
        print(f"phantoms, base descending {descent_mm} mm at EF 60: EF errors", np.round(errors, 2))


if __name__ == "__main__":
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    model = load_held_out_model(__doc__)
    scans = read_validation_scans(model)
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in unpack_cines(Path(scratch)).items():
            benchmark_cine(name, path, model, scans)
    benchmark_phantoms(model)
