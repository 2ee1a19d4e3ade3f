"""The three public data sets that the shipped models are trained on, and their validation splits."""

import json
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image, ImageDraw

from lvmesh.training.scan import UNLABELLED, LabelledScan

VALIDATION_PATTERNS = (
    "patient??[05]",
    *(f"SC-{name}" for name in ("HF-I-01", "HF-I-04", "HF-NI-14", "HF-NI-15", "HF-NI-31")),
    *(f"SC-{name}" for name in ("HYP-07", "HYP-11", "N-07", "N-40")),
    *("pat01", "pat11", "pat14"),
)
RIGHT_BASE_PATH = Path(__file__).with_name("sunnybrook_right_base.json")
"""By patient, polygons in pixels of the right ventricle's basal slices at ED and ES. An empty list marks a
slice above it. They are model-labelled from the images, and are not the work of Sunnybrook's experts."""


def is_validation_patient(patient: str) -> bool:
    return any(fnmatch(patient, pattern) for pattern in VALIDATION_PATTERNS)


def write_sunnybrook_cine(patient_directory: Path, output_directory: Path) -> Path:
    """Write a 4D image and its `_gt` labels, and return the image's path. Only ED and ES are labelled."""
    name = patient_directory.name
    contours = json.loads((patient_directory / "contours.json").read_text())
    reference = nib.load(patient_directory / f"{name}_ED.nii.gz")
    width, height, slice_count = reference.shape
    mosaic = np.array(Image.open(patient_directory / "cine.webp").convert("L"))
    cine = mosaic.reshape(slice_count, height, -1, width).transpose(3, 1, 0, 2)
    for suffix, voxels in (("", cine), ("_gt", np.zeros_like(cine))):
        # The mosaic is lossy, and the two labelled frames are also stored losslessly.
        for phase in ("ED", "ES"):
            volume = nib.load(patient_directory / f"{name}_{phase}{suffix}.nii.gz")
            voxels[..., contours[f"{phase.lower()}_frame"]] = volume.dataobj
        image = nib.Nifti1Image(voxels, reference.affine)
        image.header.set_zooms((*reference.header.get_zooms(), contours["frame_step_ms"]))
        image.header.set_xyzt_units("mm", "msec")
        nib.save(image, output_directory / f"{name}{suffix}.nii")
    return output_directory / f"{name}.nii"


def add_right_bases(scans: list[LabelledScan]) -> list[LabelledScan]:
    """Return `scans`, each Sunnybrook cine with the model-labelled base of its right ventricle."""
    by_patient = json.loads(RIGHT_BASE_PATH.read_text())
    return [
        replace(scan, rough_right=rasterise_base(by_patient[scan.name], scan.labels.shape))
        if scan.name in by_patient
        else scan
        for scan in scans
    ]


def rasterise_base(entries: list[dict], shape: tuple[int, ...]) -> np.ndarray:
    """Return (frame, slice, y, x) labels of `shape`, in which only the slices of `entries` are labelled."""
    labels = np.full(shape, UNLABELLED, np.uint8)
    for entry in entries:
        image = Image.new("L", shape[:1:-1])
        for polygon in entry["polygons"]:
            ImageDraw.Draw(image).polygon(np.rint(polygon).ravel().tolist(), 1)
        labels[entry["frame"], entry["slice"]] = image
    return labels


def read_sunnybrook_polygons(patient_directory: Path, kind: str) -> dict[tuple[int, int], list[np.ndarray]]:
    """Return the experts' (point, 2) pixel polygons whose kind starts with `kind`, by (frame, slice)."""
    polygons = {}
    for contour in json.loads((patient_directory / "contours.json").read_text())["contours"]:
        if contour["kind"].startswith(kind):
            polygons.setdefault((contour["frame"], contour["slice"]), []).append(np.array(contour["xy"]))
    return polygons


def read_sunnybrook_phases(patient_directory: Path) -> tuple[int, int]:
    """Return the experts' ED and ES frames."""
    contours = json.loads((patient_directory / "contours.json").read_text())
    return contours["ed_frame"], contours["es_frame"]
