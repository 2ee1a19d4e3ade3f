"""The atlas of ACDC: compactness, leave-one-out error, and the five groups.

The meshes are fitted to the experts' labels, so no network's score on patients that it saw is in any figure.
"""

import argparse
import re
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from patients import join_ed_and_es
from shared import DATA, HELD_OUT

import lvmesh
from lvmesh.arrays import ignore_progress
from lvmesh.atlas import Atlas, build_atlas
from lvmesh.atlas.shapes import Layout, read_shapes
from lvmesh.model.file import load_model
from lvmesh.tables import cohort_rows
from lvmesh.training.dataset import Selection, read_dataset

MODES = (1, 2, 5, 10, 20, 30)
TWINS = {"patient076": "patient074"}
"""The same images, which stay on one side of every split."""


def fit_cohort(directory):
    for scan in join_ed_and_es(read_dataset(DATA / "acdc")):
        labels = replace(scan.cine, voxels=scan.labels)
        lvmesh.fit(labels, image=scan.cine).save(directory / scan.name, outputs=())


def classify_by_lda(scores, groups, test_scores):
    """The group whose mean is nearest to each new study, by the pooled covariance."""
    names, numbers = np.unique(groups, return_inverse=True)
    means = np.array([scores[groups == name].mean(axis=0) for name in names])
    weights = np.linalg.solve(np.atleast_2d(np.cov((scores - means[numbers]).T)), means.T)
    return names[(test_scores @ weights - np.einsum("gm,mg->g", means, weights) / 2).argmax(axis=1)]


def truncate_modes(atlas, count):
    shape = replace(atlas.shape, modes=atlas.shape.modes[:count], deviations=atlas.shape.deviations[:count])
    return replace(atlas, shape=shape)


def run_leave_one_out(directory, left_only):
    """Each patient is scored, and classified, by an atlas and a classifier that were learned without it."""
    rows = cohort_rows(directory)
    layout = Layout.from_rows(rows, left_only=left_only)
    shapes = read_shapes(directory, rows, layout, ignore_progress)
    names = [row["study"] for row in shapes.rows]
    groups = np.array(
        [re.search(r"Group: (\w+)", (DATA / "acdc" / n / "Info.cfg").read_text())[1] for n in names]
    )
    subjects = np.array([TWINS.get(name, name) for name in names])
    errors_mm, is_correct = np.zeros((2, len(names), len(MODES)))
    for subject in np.unique(subjects):
        is_held_out = subjects == subject
        atlas = Atlas.from_shapes(shapes.vertices[~is_held_out], layout, max(MODES), keep_size=True)
        training_scores = atlas.compute_scores(shapes.vertices[~is_held_out])[0]
        for column, count in enumerate(MODES):
            test_scores, errors_mm[is_held_out, column] = truncate_modes(atlas, count).compute_scores(
                shapes.vertices[is_held_out]
            )
            is_correct[is_held_out, column] = (
                classify_by_lda(training_scores[:, :count], groups[~is_held_out], test_scores)
                == groups[is_held_out]
            )
    explained_percent = Atlas.from_shapes(
        shapes.vertices, layout, max(MODES), keep_size=True
    ).variance_percent.cumsum()
    print(f"\n{len(names)} patients, {'both ventricles' if layout.right else 'the left ventricle'}\n")
    print("| Modes | Variance held | Leave-one-out error, mm | Classification accuracy |\n|---|---|---|---|")
    for count, error_mm, accuracy in zip(MODES, errors_mm.mean(axis=0), is_correct.mean(axis=0), strict=True):
        print(f"| {count} | {explained_percent[count - 1]:.0f} % | {error_mm:.1f} | {100 * accuracy:.0f} % |")


def generate_storage_variants(cine):
    """Yield (name, cine) pairs that hold the same images in rearranged arrays."""
    stack, voxels = cine.stack, cine.voxels
    last_x, last_z = (stack.shape[2] - 1) * stack.pixel_mm[0], stack.slice_mm[-1]
    mirror, reverse = np.diag([-1.0, 1, 1, 1]), np.diag([1.0, 1, -1, 1])
    mirror[0, 3], reverse[2, 3] = last_x, last_z
    for name, array, to_patient, changes in (
        (
            "Slices reversed",
            voxels[:, ::-1],
            stack.to_patient @ reverse,
            {"slice_mm": last_z - stack.slice_mm[::-1]},
        ),
        ("Mirrored", voxels[..., ::-1], stack.to_patient @ mirror, {}),
        (
            "Transposed",
            voxels.swapaxes(2, 3),
            stack.to_patient[:, [1, 0, 2, 3]],
            {"pixel_mm": stack.pixel_mm[::-1]},
        ),
        ("Off centre", np.pad(voxels, [(0, 0), (0, 0), (31, 0), (0, 44)]), stack.to_patient, {}),
    ):
        changed = replace(stack, shape=array.shape[1:], to_patient=to_patient, **changes)
        yield name, replace(cine, voxels=np.ascontiguousarray(array), stack=changed)


def measure_storage_sensitivity(fitted, directory):
    """How far the first ten scores move, from `segment` on, in every tenth patient."""
    atlas, changes = build_atlas(fitted, modes=10).atlas, defaultdict(list)

    model = load_model(HELD_OUT)

    def score_cine(cine):
        with tempfile.TemporaryDirectory(dir=directory) as result:
            lvmesh.segment(cine, model=model).save(result, outputs=())
            return build_atlas(result, against=atlas).values[0]

    for scan in join_ed_and_es(read_dataset(DATA / "acdc", Selection(only=["patient??0"]))):
        baseline_scores = score_cine(scan.cine)
        for name, cine in generate_storage_variants(scan.cine):
            changes[name].append(np.abs(score_cine(cine) - baseline_scores))
    print("| The scan is | Mean change of a score | Largest |\n|---|---|---|")
    for name, item in changes.items():
        print(f"| {name} | {np.mean(item):.3f} | {np.max(item):.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", choices=["accuracy", "storage"])
    parser.add_argument("--fitted", type=Path, help="keep the fitted cohort here, and use it if it is there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.fitted and arguments.fitted.parent) as temporary_directory:
        fitted = arguments.fitted or Path(temporary_directory, "acdc")
        if not fitted.exists():
            fit_cohort(fitted)
        if arguments.figures == "accuracy":
            run_leave_one_out(fitted, left_only=False)
            run_leave_one_out(fitted, left_only=True)
        else:
            measure_storage_sensitivity(fitted, temporary_directory)


if __name__ == "__main__":
    main()
