"""Finding and reading labelled scans."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np

from lvmesh.arrays import Labels, Progress, ignore_progress
from lvmesh.errors import InputError
from lvmesh.evidence.label_values import standardise_labels
from lvmesh.geometry.stack import CAVITY
from lvmesh.outputs.file_names import IMAGE, LABELS, MEASUREMENTS
from lvmesh.readers import Study, read_labels, read_study
from lvmesh.readers.contours.signature import contains_contours
from lvmesh.readers.files import InputFile
from lvmesh.readers.volumes.sidecars import read_acdc_info
from lvmesh.training.contoured_studies import find_contoured_studies, read_contoured_scan
from lvmesh.training.results import read_result_directory, select_result_directories
from lvmesh.training.scan import LabelledScan

MAX_CACHED_BYTES = 300_000_000
_EXTENSION = r"\.(?:nii\.gz|nii|nrrd|mha)"
_PHASE = re.compile(r"(?:^|[_-])(ED|ES|frame_?\d+)$", re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    """The scans of a data set to use, and the values of their labels."""

    only: Sequence[str] = ()
    """Shell-style patterns for the patients to keep."""
    exclude: Sequence[str] = ()
    phase: str | None = None
    """"ED" or "ES"."""
    cavity_label: int | None = None
    myocardium_label: int | None = None
    structures: tuple[str, ...] = ()
    """As in `Options`, for contour files."""

    def is_selected(self, patient: str, phase: str | None) -> bool:
        is_included = not self.only or any(fnmatch(patient, pattern) for pattern in self.only)
        is_excluded = any(fnmatch(patient, pattern) for pattern in self.exclude)
        return is_included and not is_excluded and (self.phase is None or self.phase.upper() == phase)


@dataclass(frozen=True)
class ScanHandle:
    """A validated scan whose voxels need not be in memory."""

    name: str
    patient: str
    phase: str | None
    has_dicom: bool
    cached: LabelledScan | None
    read: Callable[[], LabelledScan]

    def load(self) -> LabelledScan:
        return self.cached or self.read()


def read_dataset(
    directory: Path | str, selection: Selection | None = None, progress: Progress = ignore_progress
) -> list[LabelledScan]:
    """Read ACDC's layout, nnU-Net's, `X.nii.gz` beside `X_gt.nii.gz`, results, or DICOM with contours."""
    return _group_copies([scan for scan, _ in _iterate_scans(directory, selection, progress)])


def index_dataset(directory: Path | str, selection: Selection | None, progress: Progress) -> list[ScanHandle]:
    """Validate every scan as `read_dataset` does, but keep only the first `MAX_CACHED_BYTES` in memory."""
    handles, total_bytes = [], 0
    for scan, read in _iterate_scans(directory, selection, progress):
        total_bytes += scan.cine.voxels.nbytes + scan.labels.nbytes
        cached = scan if total_bytes <= MAX_CACHED_BYTES else None
        has_dicom = bool(scan.study and scan.study.dicom)
        handles.append(ScanHandle(scan.name, scan.patient, scan.phase, has_dicom, cached, read))
    return handles


def _iterate_scans(
    directory: Path | str, selection: Selection | None, progress: Progress
) -> Iterator[tuple[LabelledScan, Callable[[], LabelledScan]]]:
    """Yield each scan, and a function that reads it again."""
    directory, selection = Path(directory), selection or Selection()
    if not directory.is_dir():
        raise InputError(f"The data set {directory} is not a directory.")
    results = select_result_directories(directory)
    matches = [
        pair for pair in find_pairs(directory) if pair[2].parent not in results or pair[2].name != LABELS
    ]
    if not matches and (matches := find_contoured_studies(directory)):
        results = {}  # Results that were saved among the studies are not the lab's contours.
    matches += [(_get_scan_name(path, directory), path, path) for path, is_used in results.items() if is_used]
    pairs = [(name, image, labels, *_parse_patient_and_phase(name, image)) for name, image, labels in matches]
    if results and not pairs:
        raise InputError(f"Every result in {directory} is rejected, or was stored without its images.")
    if not pairs:
        raise InputError(
            f"{directory} holds no labelled scans: expected X.nii.gz beside X_gt.nii.gz,"
            " imagesTr beside labelsTr, result directories, or DICOM studies with their contours."
        )
    label_files = defaultdict(list)
    for _, _, labels, patient, _ in pairs:
        label_files[patient].append(labels)
    pairs = [pair for pair in pairs if selection.is_selected(*pair[3:])]
    if not pairs:
        raise InputError(f"No scan of {directory} is left after the selection.")
    for count, (name, image, labels, patient, phase) in enumerate(pairs, start=1):
        read = partial(_read_scan, name, image, labels, selection, patient, phase, label_files[patient])
        yield read(), read
        progress("Reading scans", count, len(pairs))


def find_volume_files(directory: Path) -> Iterator[tuple[Path, str, str]]:
    """Each volume file at any depth that is not hidden, with its name's stem and extension."""
    for path in sorted(directory.rglob("*")):
        matches = re.fullmatch(f"(.*?)({_EXTENSION})", path.name)
        if matches and not any(part.startswith(".") for part in path.relative_to(directory).parts):
            yield path, matches[1], matches[2]


def find_pairs(directory: Path) -> Iterator[tuple[str, Path, Path]]:
    """The name, image and labels of each scan that is a pair of files."""
    for path, stem, extension in find_volume_files(directory):
        within = path.parent.relative_to(directory)
        if path.parent.name == "labelsTr":
            images = [
                path.parent.with_name("imagesTr") / f"{stem}{channel}{extension}" for channel in ("_0000", "")
            ]
            name = within.parent / stem
        elif stem.endswith("_gt"):
            images, name = [path.with_name(stem[:-3] + extension)], within / stem[:-3]
        elif path.name == LABELS and (path.parent / IMAGE).exists():
            images, name = [path.parent / IMAGE], Path(_get_scan_name(path.parent, directory))
        else:
            continue
        image = next((image for image in images if image.exists()), None)
        if image is None:
            raise InputError(f"The labels {path} have no image {images[0].name}.")
        # Remove the repetition in patient001/patient001_frame01.
        repeats = bool(name.parent.name) and name.name.startswith(name.parent.name)
        yield (name.parent.parent / name.name if repeats else name).as_posix(), image, path


def _get_scan_name(path: Path, dataset: Path) -> str:
    return dataset.resolve().name if path == dataset else path.relative_to(dataset).as_posix()


def _parse_patient_and_phase(name: str, image: Path) -> tuple[str, str | None]:
    """Return the patient, which is `name` without its phase, and the phase. ACDC's is in Info.cfg."""
    directory, _, stem = name.rpartition("/")
    matches = _PHASE.search(stem)
    if not matches:
        return name, None
    patient, phase = f"{directory}/{stem[: matches.start()]}".strip("/"), matches[1].upper()
    if phase.startswith("FRAME"):
        info = read_acdc_info(InputFile(image, image.name))
        frame = int(phase.removeprefix("FRAME").strip("_"))
        phase = next((kind for kind in ("ED", "ES") if info.get(kind.lower()) == frame), phase)
    return patient or ".", phase if phase in ("ED", "ES") else None


def _read_scan(
    name: str,
    image: Path,
    labels: Path,
    selection: Selection,
    patient: str,
    phase: str | None,
    label_files: Sequence[Path],
) -> LabelledScan:
    try:
        if not (labels / MEASUREMENTS).is_file() and contains_contours([labels]):
            return replace(
                read_contoured_scan(name, image, labels, selection.structures),
                patient=patient,
                group=patient,
                phase=phase,
            )
        if labels.is_dir():
            study, values, whole_field = read_result_directory(labels)
        else:
            study, whole_field = read_study(image), True
            values = read_labels(labels, image=study).cine.voxels
        if len(values) != len(study.cine.voxels):
            raise InputError(
                f"The image has {len(study.cine.voxels)} frames and the labels have {len(values)}."
            )
        standard = _standardise_values(values, study, selection, label_files)
    except InputError as error:
        raise InputError(f"Scan {name}: {error}") from error
    scan = LabelledScan(name, patient, patient, study.cine, standard, phase, study, whole_field)
    for frame in scan.labelled_frames:
        if (standard[frame] == CAVITY).any(axis=(1, 2)).sum() < 2:
            raise InputError(f"Scan {name}: frame {frame} has a cavity in fewer than two slices.")
    return scan


def _standardise_values(
    values: Labels, study: Study, selection: Selection, label_files: Sequence[Path]
) -> Labels:
    """Return `values` as standard labels. If they have no wall, the patient's `label_files` identify them."""
    standardise = partial(
        standardise_labels, cavity=selection.cavity_label, myocardium=selection.myocardium_label
    )
    try:
        return standardise(values)
    except InputError:
        for path in label_files:
            with suppress(InputError):
                other_values = read_labels(path, image=study).cine.voxels
                return standardise(np.concatenate([values, other_values]))[: len(values)]
        raise


def _group_copies(scans: list[LabelledScan]) -> list[LabelledScan]:
    group = {scan.patient: scan.patient for scan in scans}
    owners: dict[str, str] = {}
    for scan in scans:
        for volume in scan.volume_hashes:
            target, merged = sorted((group[owners.setdefault(volume, scan.patient)], group[scan.patient]))
            if target != merged:
                group = {patient: target if name == merged else name for patient, name in group.items()}
    return [replace(scan, group=group[scan.patient]) for scan in scans]
