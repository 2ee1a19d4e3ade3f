"""Label or contour files from another tool or a cohort, matched by name to the scans of a data set."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lvmesh.arrays import Labels
from lvmesh.errors import InputError
from lvmesh.evaluation.cases import PREDICTIONS, Outcome
from lvmesh.evidence.label_values import standardise_labels
from lvmesh.geometry.stack import RIGHT_VENTRICLE
from lvmesh.outputs.file_names import LABELS
from lvmesh.readers import Study, read_labels, redact_file_names
from lvmesh.readers.contours.signature import list_contour_inputs
from lvmesh.readers.files import InputFile
from lvmesh.readers.volumes.formats import open_volume
from lvmesh.training.contoured_studies import get_study_name, read_contoured_scan
from lvmesh.training.dataset import ScanHandle, find_volume_files
from lvmesh.training.scan import LabelledScan

_LABEL_SUFFIX = re.compile(r"[_.-](gt|seg|segmentation|pred|prediction|labels?|mask)$", re.IGNORECASE)
_CINE_SUFFIX = re.compile(r"[_-]4d$", re.IGNORECASE)


class Predictions:
    """A directory of label files, contours or result directories, each named after a scan or its patient."""

    def __init__(
        self, directory: Path, scans: Sequence[ScanHandle], structures: tuple[str, ...] = ()
    ) -> None:
        if not directory.is_dir():
            raise InputError(f"The predictions {directory} are not a directory.")
        self._files: dict[str, list[Path]] = defaultdict(list)
        for path, stem, _ in find_volume_files(directory):
            name = path.resolve().parent.name if path.name == LABELS else _LABEL_SUFFIX.sub("", stem)
            self._files[_CINE_SUFFIX.sub("", name).casefold()].append(path)
        has_dicom = any(scan.has_dicom for scan in scans)
        self._structures, self._contours = structures, list_contour_inputs(directory) if has_dicom else []
        for path in self._contours:
            self._files.setdefault(get_study_name(path).casefold(), [path])
        self._selected = {scan.name: self._find_file(scan) for scan in scans}
        if not any(self._selected.values()):
            name = _list_candidate_names(scans[0])[0]
            raise InputError(
                f"{directory} has no labels named after a scan, such as {name}.nii.gz or {name}/{LABELS}."
            )
        patients: dict[Path, str] = {}
        for scan in scans:
            if (file := self._selected[scan.name]) and patients.setdefault(
                file, scan.patient
            ) != scan.patient:
                raise InputError(
                    f"{file} could belong to {patients[file]} or {scan.patient}: use their directory names."
                )

    def read_outcome(self, scan: LabelledScan) -> Outcome:
        """Return the predicted labels of `scan`. Missing or unusable labels give a failed outcome."""
        path = self._selected[scan.name]
        if path is None:
            return Outcome.from_failure(PREDICTIONS, scan, "No labels are named after this scan.")
        try:
            outcome = self._read_labels(path, scan)
        except InputError as error:
            return Outcome.from_failure(
                PREDICTIONS, scan, redact_file_names(error) if path in self._contours else str(error)
            )
        return replace(outcome, predicts_right_ventricle=bool((outcome.labels == RIGHT_VENTRICLE).any()))

    def _read_labels(self, path: Path, scan: LabelledScan) -> Outcome:
        if path not in self._contours:
            labels = standardise_labels(_read_labelled_frames(path, scan))
            return Outcome.from_labels(PREDICTIONS, labels, scan.cine.stack)
        predicted = read_contoured_scan(scan.name, scan.study or scan.cine, path, self._structures)
        if missing := set(scan.labelled_frames) - set(predicted.labelled_frames):
            raise InputError(f"The predicted contours lack frame {min(missing)}, which the true labels have.")
        assert predicted.contour_volumes_ml is not None
        volumes_ml = predicted.contour_volumes_ml[:, np.isin(predicted.labelled_frames, scan.labelled_frames)]
        return Outcome(PREDICTIONS, predicted.labels[scan.labelled_frames], volumes_ml)

    def _find_file(self, scan: ScanHandle) -> Path | None:
        directories = set(scan.name.split("/")[:-1])
        for name in _list_candidate_names(scan):
            paths = self._files.get(name.casefold(), [])
            # A tool may store the image beside its labels, and a name may occur in several directories.
            paths = [path for path in paths if directories <= set(path.parts)] or paths
            paths = [path for path in paths if _is_named_as_labels(path)] or paths
            if len(paths) > 1:
                raise InputError(
                    f"Both {paths[0]} and {paths[1]} could be the labels of {scan.name}: keep one."
                )
            if paths:
                return paths[0]
        return None


def _is_named_as_labels(path: Path) -> bool:
    return path.name == LABELS or bool(_LABEL_SUFFIX.search(path.name.removesuffix(".gz").rpartition(".")[0]))


def _list_candidate_names(scan: ScanHandle) -> list[str]:
    """Return the names that can identify `scan`, most specific first. Cohorts join directories by "_"."""
    full_names = [scan.name, *([f"{scan.patient}_{scan.phase}"] if scan.phase else []), scan.patient]
    return [form for name in full_names for form in (name.replace("/", "_"), name.rpartition("/")[2])]


def _read_labelled_frames(path: Path, scan: LabelledScan) -> Labels:
    """Return (frame, slice, y, x) the values at `path` for the labelled frames of `scan`, on its grid."""
    image, count = scan.study or Study.from_cine(scan.cine), open_volume(InputFile(path, path.name)).frames
    voxels = np.broadcast_to(image.cine.voxels[:1], (count, *scan.cine.stack.shape))
    template = replace(image, cine=replace(image.cine, voxels=voxels, times_ms=None, phases=()))
    labels = read_labels(path, image=template).cine.voxels
    return np.asarray(labels[_match_frames(path, len(labels), scan)])


def _match_frames(path: Path, count: int, scan: LabelledScan) -> list[int]:
    """Return the indices, among the `count` frames at `path`, of the labelled frames of `scan`."""
    if count == len(scan.labels):
        return scan.labelled_frames
    if len(scan.labels) == 1 and count == 2 and scan.phase:
        return [("ED", "ES").index(scan.phase)]
    # ACDC's names count the frames of the whole cine from 1.
    number = re.search(r"frame_?(\d+)$", scan.name, re.IGNORECASE)
    if len(scan.labels) == 1 and number and 1 <= int(number[1]) <= count:
        return [int(number[1]) - 1]
    raise InputError(f"{path.name} has {count} frames, which cannot be matched to those of {scan.name}.")
