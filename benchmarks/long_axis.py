"""The long-axis networks: on resliced whole hearts, against biv-me on a real study, and under transforms."""

import csv
import gzip
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from shared import DATA, parse_benchmark_arguments, unpack_cines

import lvmesh
from lvmesh.anatomy.long_axis_regions import REGION_NAMES, VIEW_NAMES
from lvmesh.anatomy.structures import LA, RA
from lvmesh.arrays import ignore_progress
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.evidence.long_axis import locate_heart
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.measurements.area_length import measure_atrium
from lvmesh.measurements.long_axis import measure_views_alone
from lvmesh.options import Options
from lvmesh.readers import read_study
from lvmesh.tracking.long_axis import MIN_CONFIDENCE, track_views
from lvmesh.tracking.outlines import resample_evenly
from lvmesh.tracking.values import APEX
from lvmesh.tracking.view_labels import rasterise_view
from lvmesh.tracking.view_wall import track_view
from lvmesh.training.long_axis.hearts import read_hearts
from lvmesh.training.long_axis.planes import draw_planes

TRAINING_HEARTS = ["pat0[!1]", "pat1[!14]", "pat[!01]?"]
"""All but pat01, pat11 and pat14."""
VOXEL_MM, PIXEL_MM, SIZE, THICKNESS_MM = 1.25, 1.4, 200, 6.0
PLANE_COUNT = 250
ED_FRAME, ES_FRAME = 24, 10
"""Of the real study."""
VALVE_REGIONS = {"mitral": (1, 4), "tricuspid": (3, 5)}


def reslice_heart(heart, frame, angle_rad):
    """Return a view in the plane of `frame`, rotated by `angle_rad`, and its labels. Nothing is augmented."""
    x_axis, y_axis, normal = frame[1:] / np.linalg.norm(frame[1]) / VOXEL_MM
    y, x = PIXEL_MM * (np.indices((SIZE, SIZE)) - SIZE / 2)
    turned = (x + 1j * y) * np.exp(1j * angle_rad)
    points = frame[0] + turned.real[..., None] * x_axis + turned.imag[..., None] * y_axis
    layers = [np.moveaxis(points + depth * THICKNESS_MM * normal, -1, 0) for depth in (-1 / 3, 0, 1 / 3)]
    image = np.mean([ndimage.map_coordinates(heart.image, layer, order=1) for layer in layers], axis=0)
    labels = ndimage.map_coordinates(heart.regions, layers[1], order=0)
    return LongAxisView(image[None], (PIXEL_MM, PIXEL_MM), np.eye(4)), labels


def find_contact_ends_mm(labels, first, second):
    """Return the two furthest points of the border between two labels, or None if they do not touch."""
    points = []
    for step in ((0, 1), (1, 0)):
        following = np.roll(labels, np.negative(step), axis=(0, 1))
        is_border = ((labels == first) & (following == second)) | ((labels == second) & (following == first))
        points += list(np.argwhere(is_border) + np.divide(step, 2))
    if len(points) < 2:
        return None
    distances = cdist(points, points)
    return PIXEL_MM * np.array(points)[list(np.unravel_index(distances.argmax(), distances.shape)), ::-1]


def score_reslices(model):
    rng, scores = np.random.default_rng(0), defaultdict(list)
    for heart in read_hearts(DATA / "hvsmr", TRAINING_HEARTS, model, ignore_progress):
        for frame, classes in zip(*draw_planes(heart, PLANE_COUNT, rng), strict=True):
            view, labels = reslice_heart(heart, frame, rng.uniform(0, 2 * np.pi))
            location = locate_heart(view, model.long_axis)
            is_used = location is not None and location.confidence >= MIN_CONFIDENCE
            if classes[-1] == 1:
                scores["Off-axis planes that are left out"].append(not is_used)
            if classes[:-1].max() < 0.8:
                continue
            tracked = track_view(0, view, location, model.long_axis) if is_used else None
            scores["Standard planes that are used"].append(tracked is not None)
            if tracked is None:
                continue
            name = VIEW_NAMES[classes.argmax()]
            scores["Those that are named correctly"].append(tracked.name == name)
            predicted = rasterise_view(tracked, view)[0]
            for value in (1, 2, 4, *((3, 5) if name == "four-chamber" else ())):
                dice = compute_dice(predicted == value, labels == value)
                scores[f"Dice, {REGION_NAMES[value]}"].append(dice)
                if value == 5 and find_contact_ends_mm(labels, *VALVE_REGIONS["tricuspid"]) is not None:
                    scores["Dice, right_atrium, if the plane cuts the tricuspid valve"].append(dice)
            for valve, regions in VALVE_REGIONS.items():
                expected = find_contact_ends_mm(labels, *regions)
                if valve in tracked.hinges_mm and expected is not None:
                    errors = cdist(tracked.hinges_mm[valve][0], expected)
                    scores[f"Hinge error in mm, {valve}"].append(
                        min(errors.trace(), errors[::-1].trace()) / 2
                    )
    for name, values in sorted(scores.items()):
        print(f"{name}: mean {np.mean(values):.3f} of {len(values)}")


def read_guide_points(study):
    """Return biv-me's (point, 2) points in each view's mm, by series, frame and kind."""
    to_view = {view.series: np.linalg.inv(view.to_patient) for view in study.long_axis}
    points = defaultdict(list)
    with gzip.open(DATA / "dicom" / "siemens-mixed-views-guide-points.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            series, ras = int(row["series"]), [-float(row["x"]), -float(row["y"]), float(row["z"]), 1]
            points[series, int(row["frame"]), row["kind"]].append((to_view[series] @ ras)[:2])
    return points


def measure_guide_shortening(guide, series, kind):
    """Return the shortening at ES in % of biv-me's contour of `kind`: along it, and from valve to apex."""
    lengths_mm = []
    for frame in range(ED_FRAME + 1):
        points = np.array(guide[series, frame, kind]) @ [1, 1j]
        centre = np.mean(guide[series, frame, "MITRAL_VALVE"], axis=0) @ [1, 1j]
        axis = points[np.abs(points - centre).argmax()] - centre
        # The points are unordered, so they are sorted by their angle about a point within the cavity.
        ordered = points[np.angle((points - centre) / axis - 0.3).argsort()]
        lengths_mm.append([np.abs(np.diff(ordered)).sum(), np.abs(axis)])
    return 100 * (np.array(lengths_mm)[ES_FRAME] / lengths_mm[ED_FRAME] - 1)


def compare_with_biv_me(model, study):
    result, guide = lvmesh.segment(study, model=model), read_guide_points(study)
    for view in result.state.long_axis.views:
        source, along_mm, endocardium_mm = study.long_axis[view.source], [], []
        for frame, wall_mm in enumerate(view.wall_mm[:, 0]):
            centre = np.mean(guide[source.series, frame, "MITRAL_VALVE"], axis=0)
            axis = (wall_mm[APEX] - centre) / np.linalg.norm(wall_mm[APEX] - centre)
            along_mm.append((view.hinges_mm["mitral"][frame].mean(axis=0) - centre) @ axis)
            distances = cdist(
                guide[source.series, frame, "LAX_LV_ENDOCARDIAL"], resample_evenly(wall_mm, 500)
            )
            endocardium_mm.append(distances.min(axis=1).mean())
        alone = measure_views_alone(track_views([source], model.long_axis), Options()).strain
        print(
            f"{view.name}: mitral centre {np.abs(along_mm).mean():.1f} mm (bias {np.mean(along_mm):+.1f},"
            f" worst frame {np.abs(along_mm).max():.1f}), endocardium {np.mean(endocardium_mm):.1f} mm"
            f" (worst frame {max(endocardium_mm):.1f}); alone GLS {alone.longitudinal_percent:.1f} %,"
            f" MAPSE {alone.mapse_mm:.1f} mm"
        )
        along, straight = np.mean(
            [
                measure_guide_shortening(guide, source.series, f"LAX_LV_{kind}CARDIAL")
                for kind in ("ENDO", "EPI")
            ],
            0,
        )
        centres_mm = view.hinges_mm["mitral"].mean(axis=1)
        lengths_mm = np.linalg.norm(view.wall_mm - centres_mm[:, None, None], axis=-1).max(axis=-1)
        print(
            f"  biv-me's two contours shorten by {along:.1f} %; from valve to apex by {straight:.1f} %,"
            f" and lvmesh's by {100 * np.mean(lengths_mm[ES_FRAME] / lengths_mm[ED_FRAME] - 1):.1f} %"
        )
        if "tricuspid" in view.hinges_mm:
            expected_mm = [guide[source.series, frame, "TRICUSPID_VALVE"] for frame in range(ED_FRAME + 1)]
            errors_mm = [
                cdist(*pair).min(axis=1)
                for pair in zip(view.hinges_mm["tricuspid"], expected_mm, strict=True)
            ]
            print("  tricuspid hinges, septal and lateral:", np.mean(errors_mm, axis=0).round(1), "mm")
    measured = result.measurements
    strain = measured.strain
    print(
        f"Together: GLS {strain.longitudinal_percent:.1f} %, MAPSE {strain.mapse_mm:.1f} mm,"
        f" TAPSE {measured.right_ventricle.tapse_mm:.1f} mm,"
        f" right free wall {strain.right_longitudinal_percent:.1f} %,"
        f" atrial reservoir {measured.left_atrium.reservoir_strain_percent:.1f} %",
        measured.valve_plane,
    )
    print(*result.state.long_axis.notes, sep="\n")
    views = tuple(study.long_axis[view.source] for view in result.state.long_axis.views)
    studies = [replace(study, long_axis=selected) for selected in (views, ())]
    # The two alternate, so a change in the machine's load affects both.
    added_s = [np.subtract(*(time_segmentation(item, model) for item in studies)) for _ in range(15)]
    elapsed_s, cpu_s = np.median(added_s, axis=0)
    print(f"Three views add {elapsed_s:.2f} s, or {cpu_s:.2f} s of CPU time")


def time_segmentation(study, model):
    """Return the elapsed and the CPU time in seconds."""
    start = time.perf_counter(), time.process_time()
    _ = lvmesh.segment(study, model=model).measurements
    return np.subtract((time.perf_counter(), time.process_time()), start)


def list_transforms():
    def rotate(degrees):
        return lambda voxels: ndimage.rotate(voxels.astype(np.float32), degrees, axes=(1, 2), order=3)

    return {
        **{f"rotated by {degrees}°": rotate(degrees) for degrees in (17, 45, 90, 133, 180, 250)},
        "mirrored": lambda voxels: voxels[..., ::-1],
        "transposed": lambda voxels: voxels.swapaxes(1, 2),
        "grey × 0.01 + 5": lambda voxels: 0.01 * voxels + 5,
        "grey in 8 bits": lambda voxels: (voxels * (255 / voxels.max())).round().astype(np.uint8),
        "gamma 0.8": lambda voxels: voxels**0.8,
    }


def score_invariance(model, study):
    views = [view for view in study.long_axis if view.series in (14001, 17001)]

    def measure_volumes_ml(transform):
        long_axis = track_views(
            [replace(view, voxels=transform(view.voxels)) for view in views], model.long_axis
        )
        atria = [measure_atrium(long_axis, atrium, None) for atrium in (LA, RA)]
        return np.array([[atrium.max_volume_ml, atrium.min_volume_ml] for atrium in atria], float).ravel()

    original_ml = measure_volumes_ml(np.asarray)
    print("Largest and smallest left, then right atrium in mL:", original_ml.round(1))
    for name, transform in list_transforms().items():
        print(f"{name}: change in %", (100 * (measure_volumes_ml(transform) / original_ml - 1)).round(1))


def compare_two_frames(model, study):
    """Print the four-chamber view's left atrium in the whole cine, and in views of ED and one more frame."""
    view = next(view for view in study.long_axis if view.series == 14001)
    curve_ml = measure_atrium(track_views([view], model.long_axis), LA, None).volume_curve_ml
    for frame in range(ES_FRAME - 4, ES_FRAME + 3):
        pair = replace(
            view, voxels=view.voxels[[ED_FRAME, frame]], times_ms=None, whole_cycle=None, cycle_ms=None
        )
        volume_ml = measure_atrium(track_views([pair], model.long_axis), LA, None).max_volume_ml
        print(
            f"Frame {frame}, mL in the cine and in the pair: {curve_ml[frame]:.0f}, {volume_ml or np.nan:.0f}"
        )


def main():
    model, parts = parse_benchmark_arguments(__doc__, ("reslices", "biv-me", "invariance", "two-frames"))
    if "reslices" in parts:
        score_reslices(model)
    with tempfile.TemporaryDirectory() as directory:
        study = read_study(unpack_cines(Path(directory))["siemens-mixed-views"])
        if "biv-me" in parts:
            compare_with_biv_me(model, study)
        if "invariance" in parts:
            score_invariance(model, study)
        if "two-frames" in parts:
            compare_two_frames(model, study)


if __name__ == "__main__":
    main()
