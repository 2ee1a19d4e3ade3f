"""Stacks without their base, the apex and the pose, on the validation patients and the cines."""

import tempfile
from pathlib import Path

import numpy as np
from patients import join_ed_and_es
from shared import DATA, parse_benchmark_arguments, read_validation_scans, unpack_dicom_cines

import lvmesh
from lvmesh.geometry.timing import find_medoid_frame
from lvmesh.localisation.from_network import run_networks
from lvmesh.measurements.wall import compute_wall_thickness_mm
from lvmesh.readers import read_study
from lvmesh.training.dataset import Selection, read_dataset


def replace_voxels(cine, voxels):
    """Other (frame, slice, y, x) voxels, as evenly spaced as the cine's, with a placeholder header."""
    spacing_mm = (*cine.stack.pixel_mm, float(np.median(cine.stack.slab_mm)))
    return lvmesh.Cine.from_array(voxels.T, spacing_mm=spacing_mm)


def try_segment(cine, model):
    try:
        return lvmesh.segment(cine, model=model)
    except lvmesh.NoVentricleError:
        return None


def score_truncated_stacks(model, patients, cines):
    def is_flagged(result):
        return result is None or result.measurements.quality.status == "review"

    flagged_count = sum(is_flagged(result) for result, _ in patients.values())
    print(f"whole stacks: {flagged_count} of {len(patients)} marked")
    for removed_count in (1, 2):
        stacks = (
            replace_voxels(result.cine, result.cine.voxels[:, truth[0] + removed_count :])
            for result, truth in patients.values()
        )
        flagged_count = sum(is_flagged(try_segment(stack, model)) for stack in stacks)
        print(f"without the top {removed_count}: {flagged_count} marked")


def measure_apex(model, patients, cines):
    caps = {}
    for name, (result, _) in patients.items():
        mesh = result.ventricle.mesh.select_frames([result.measurements.ed_frame])
        caps[name] = compute_wall_thickness_mm(mesh)[0, mesh.template["endocardium"].apex]
    caps_mm = np.array(list(caps.values()))
    print(f"apex at ED: {caps_mm.mean():.1f} mm thick, {caps_mm.min():.1f} to {caps_mm.max():.1f}")


def score_handedness(model, patients, cines):
    """ACDC and Sunnybrook's pictures are stored as readers see them. The cines have true headers."""
    groups = {
        "validation": [(scan.cine, -1) for scan in read_validation_scans(model)],
        "sunnybrook": [(scan.cine, -1) for scan in read_dataset(DATA / "sunnybrook", Selection(phase="ED"))],
        "cines": [(cine, try_segment(cine, model).ventricle.placement.handedness) for cine in cines.values()],
    }
    for name, scans in groups.items():
        agreements = []
        for cine, true_handedness in scans:
            volume = cine.voxels[[find_medoid_frame(cine)]]
            for voxels, sign in ((volume, 1), (volume[..., ::-1], -1)):
                output = run_networks(replace_voxels(cine, voxels), model.networks, 1)
                agreements.append(output.detected_handedness * sign * true_handedness)
        wrong, undecided = agreements.count(-1), agreements.count(0)
        print(f"handedness, {name}: {wrong} wrong and {undecided} undecided of {len(agreements)}")


def score_storage_orders(model, patients, cines):
    for name, cine in cines.items():
        forms = (
            cine.voxels,
            cine.voxels[..., ::-1],
            cine.voxels.mT[:, ::-1],
            cine.voxels[:, ::-1, ::-1, ::-1],
        )
        ef = [
            lvmesh.segment(replace_voxels(cine, form), model=model).measurements.ef_percent for form in forms
        ]
        print(f"{name}: EF {ef[0]:.1f} %, range over storage orders {np.ptp(ef):.2f}")


def segment_patients(model):
    """For each patient, the result of ED and ES together, and the experts' first slices."""
    return {
        scan.name: (
            lvmesh.segment(scan.cine, model=model),
            (scan.labels == 1).any(axis=(2, 3)).argmax(axis=1),
        )
        for scan in join_ed_and_es(read_validation_scans(model))
    }


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (score_truncated_stacks, measure_apex, score_handedness, score_storage_orders)
    }
    model, selected = parse_benchmark_arguments(__doc__, list(parts))
    with tempfile.TemporaryDirectory() as scratch:
        cines = {name: read_study(path).cine for name, path in unpack_dicom_cines(Path(scratch)).items()}
    patients = segment_patients(model) if set(selected) - {"score_handedness", "score_storage_orders"} else {}
    for name in selected:
        parts[name](model, patients, cines)
