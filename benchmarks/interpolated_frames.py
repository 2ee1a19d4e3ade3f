"""What interpolation in time changes in the Sunnybrook cines, against the network on every image."""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from shared import DATA, parse_benchmark_arguments

import lvmesh
from lvmesh.evidence import frame_selection

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from sources import is_validation_patient, write_sunnybrook_cine

EF_LIMIT_POINTS, CURVE_LIMIT_PERCENT = 0.5, 2.0


def measure_changes(path, model):
    """Return, for each ventricle, the change in EF and the largest change of its volume in % of EDV."""
    options = lvmesh.Options(no_strain=True)
    hearts = [lvmesh.segment(path, model=model, options=options).heart]
    with patch.object(frame_selection, "MIN_FRAME_COUNT", np.inf):
        hearts.append(lvmesh.segment(path, model=model, options=options).heart)
    volumes_ml = np.array([[chamber.region_volumes_ml[0] for chamber in heart.chambers] for heart in hearts])
    efs = 100 * (1 - volumes_ml.min(axis=2) / volumes_ml.max(axis=2))
    changes = np.abs(volumes_ml[0] - volumes_ml[1]).max(axis=1) / volumes_ml[1].max(axis=1)
    return np.column_stack([efs[0] - efs[1], 100 * changes])


def report_changes(title, changes):
    for name, (efs, curves) in zip(("left", "right"), np.transpose(changes, (1, 2, 0)), strict=True):
        print(
            f"{title}, {name}: EF bias {efs.mean():+.2f}, mean absolute {np.abs(efs).mean():.2f},"
            f" largest {np.abs(efs).max():.2f}, within the limit {(np.abs(efs) <= EF_LIMIT_POINTS).sum()};"
            f" curve median {np.median(curves):.1f} %, largest {curves.max():.1f} %,"
            f" within the limit {(curves <= CURVE_LIMIT_PERCENT).sum()}"
        )


if __name__ == "__main__":
    model, _ = parse_benchmark_arguments(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        by_patient = {
            patient.name: measure_changes(write_sunnybrook_cine(patient, Path(directory)), model)
            for patient in sorted(DATA.glob("sunnybrook/SC-*"))
        }
    unseen = [changes for name, changes in by_patient.items() if is_validation_patient(name)]
    report_changes(f"{len(unseen)} unseen", unseen)
    report_changes(f"All {len(by_patient)}", list(by_patient.values()))
