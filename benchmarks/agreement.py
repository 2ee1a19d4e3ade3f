"""Agreement with the experts on the validation patients of each source, and the EF interval's coverage."""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from patients import join_ed_and_es
from shared import DATA, parse_benchmark_arguments, read_validation_scans

import lvmesh
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.training.dataset import Selection, read_dataset
from lvmesh.training.scan import UNLABELLED
from lvmesh.training.whole_heart_stacks import WholeHeart, reslice_heart

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from sources import (
    VALIDATION_PATTERNS,
    add_right_bases,
    is_validation_patient,
    read_sunnybrook_phases,
    write_sunnybrook_cine,
)

STACKS_PER_HEART = 10
LABEL_VALUES = {"cavity": 1, "myocardium": 2, "right ventricle": 3}


def compute_ef_percent(labels, value):
    ed_count, es_count = (labels == value).sum(axis=(1, 2, 3))
    return 100 * (1 - es_count / ed_count) if ed_count else None


def report_studies(title, studies, results):
    """`studies` hold the labels of ED and ES. A refused scan stops the benchmark."""
    overlaps, rows = defaultdict(list), defaultdict(list)
    for study, result in zip(studies, results, strict=True):
        measurements = result.measurements
        for name, value in LABEL_VALUES.items() if len(result.labels) == 2 else ():
            for phase, predicted, expected in zip(("ED", "ES"), result.labels, study.labels, strict=True):
                if (expected == value).any():
                    overlaps[f"{name} {phase}"].append(compute_dice(predicted == value, expected == value))
        for name, value, section in (("left", 1, measurements), ("right", 3, measurements.right_ventricle)):
            if (expected := compute_ef_percent(study.labels, value)) is not None:
                low, high = section.ef_interval_percent or (np.nan, np.nan)
                error, is_flagged = section.ef_percent - expected, section.quality.status == "review"
                rows[name].append(
                    (
                        error,
                        low <= expected <= high,
                        high - low,
                        is_flagged,
                        section.ef_expected_error_points or 0,
                    )
                )
    print(
        f"{title}, {len(studies)} patients.",
        ", ".join(f"{name} {np.mean(values):.3f}" for name, values in overlaps.items()),
    )
    for name, values in rows.items():
        errors, is_covered, widths, is_flagged, expected_errors = np.array(values).T
        ranked = np.abs(errors)[np.argsort(expected_errors)]
        remaining = [ranked[: round(len(ranked) * fraction)].mean() for fraction in (1, 0.75, 0.5)]
        print(
            f"  {name} EF: bias {errors.mean():+.1f}, SD {errors.std(ddof=1):.1f},"
            f" largest {ranked.max():.1f};"
            f" mean absolute error with 0, 25 and 50 % reviewed: {np.round(remaining, 1)};"
            f" interval covers {is_covered.sum():.0f}, mean width {widths.mean():.1f};"
            f" {is_flagged.sum():.0f} for review"
        )


def score_acdc(model):
    studies = join_ed_and_es(read_validation_scans(model))
    for convention in ("default", "acdc"):
        options = lvmesh.Options(convention=convention)
        results = (lvmesh.segment(study.cine, model=model, options=options) for study in studies)
        report_studies(f"ACDC, convention {convention}", studies, results)


def score_sunnybrook(model):
    studies = join_ed_and_es(read_dataset(DATA / "sunnybrook", Selection(only=VALIDATION_PATTERNS)))
    report_studies(
        "Sunnybrook, ED and ES", studies, (lvmesh.segment(study.cine, model=model) for study in studies)
    )


def score_cines(model):
    """Whole Sunnybrook cines, with automatic ED and ES. The two stroke volumes should agree."""
    studies = join_ed_and_es(read_dataset(DATA / "sunnybrook", Selection(only=VALIDATION_PATTERNS)))
    with tempfile.TemporaryDirectory() as directory:
        paths = [
            write_sunnybrook_cine(DATA / "sunnybrook" / study.name, Path(directory)) for study in studies
        ]
        results = [
            lvmesh.segment(path, model=model, options=lvmesh.Options(no_strain=True)) for path in paths
        ]
    report_studies("Sunnybrook, whole cines", studies, results)
    measurements = [result.measurements for result in results]
    differences = np.array(
        [item.right_ventricle.stroke_volume_ml - item.stroke_volume_ml for item in measurements]
    )
    print(
        f"  right minus left stroke volume: mean {differences.mean():+.1f},"
        f" mean absolute {np.abs(differences).mean():.1f} mL"
    )


def score_right_base(model):
    """The right ventricle against its model-labelled base. Other slices are the result's own."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for patient in DATA.glob("sunnybrook/SC-*"):
            if is_validation_patient(patient.name):
                write_sunnybrook_cine(patient, Path(directory))
        for scan in add_right_bases(read_dataset(Path(directory), Selection())):
            frames = list(read_sunnybrook_phases(DATA / "sunnybrook" / scan.name))
            options = lvmesh.Options(ed_frame=frames[0], es_frame=frames[1], no_strain=True)
            predicted = lvmesh.segment(scan.cine, model=model, options=options).labels[frames] == 3
            rough = scan.rough_right[frames]
            expected = np.where(rough == UNLABELLED, predicted, rough == 1)
            rows.append([compute_ef_percent(labels, 1) for labels in (predicted, expected)])
            print(f"  {scan.name}: right EF {rows[-1][0]:.0f} %, with the labelled base {rows[-1][1]:.0f} %")
    errors = np.subtract(*np.transpose(rows))
    print(f"Right EF, against that: bias {errors.mean():+.1f}, mean absolute {np.abs(errors).mean():.1f}")


def score_whole_hearts(model):
    offsets = []
    for labels_path in sorted((DATA / "hvsmr").glob("*_gt.nii.gz")):
        if is_validation_patient(name := labels_path.name.removesuffix("_gt.nii.gz")):
            heart = WholeHeart.from_files(labels_path.with_name(f"{name}.nii.gz"), labels_path)
            for scan in reslice_heart(heart, name, STACKS_PER_HEART, augment=False):
                labels = np.concatenate([lvmesh.segment(scan.cine, model=model).labels, scan.labels])
                offsets.append(
                    [np.subtract(*(labels == value).any(axis=(2, 3)).argmax(axis=1)) for value in (1, 3)]
                )
    for name, values in zip(("left", "right"), np.transpose(offsets), strict=True):
        counts = dict(zip(*(array.tolist() for array in np.unique(values, return_counts=True)), strict=True))
        print(f"Resliced whole hearts, {name} first slice minus the labels': {counts}")


if __name__ == "__main__":
    parts = {
        "acdc": score_acdc,
        "sunnybrook": score_sunnybrook,
        "cines": score_cines,
        "right-base": score_right_base,
        "hearts": score_whole_hearts,
    }
    model, selected = parse_benchmark_arguments(__doc__, list(parts))
    for name in selected:
        parts[name](model)
