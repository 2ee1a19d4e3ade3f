"""Selecting the reader for a study."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lvmesh.errors import InputError, NoShortAxisStackError
from lvmesh.geometry.affine import Spacing
from lvmesh.readers.description import StudyDescription
from lvmesh.readers.dicom.signature import contains_dicom
from lvmesh.readers.files import (
    FileError,
    InputFile,
    Paths,
    format_study_name,
    hash_contents,
    list_disk_paths,
    normalise_paths,
    open_study_files,
)
from lvmesh.readers.long_axis import add_explicit_views, read_explicit_views, read_long_axis_study
from lvmesh.readers.study import Study
from lvmesh.readers.volumes.formats import DETACHED_SUFFIXES, is_volume, open_volume
from lvmesh.readers.volumes.reader import describe_volumes, read_volumes
from lvmesh.readers.volumes.selection import Selection, filter_volume_files, select_scan
from lvmesh.readers.volumes.sidecars import list_sidecars

RASTER_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
UNSUPPORTED_FORMATS = {
    "Philips PAR/REC": (".par", ".rec"),
    "MINC": (".mnc",),
    "FreeSurfer": (".mgh", ".mgz"),
    "MATLAB": (".mat",),
    "NumPy": (".npy", ".npz"),
    "HDF5": (".h5", ".hdf5"),
    "VTK": (".vtk", ".vti"),
}
UNSUPPORTED_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".7z", ".rar")


def read_study(
    path: Paths,
    *,
    series: str | None = None,
    spacing_mm: Spacing | None = None,
    long_axis: Paths = (),
    use_long_axis: bool = True,
) -> Study:
    """Read the short-axis cine at `path` (files, directories or zips), with its long-axis views.

    `series` names DICOM series by number ("7", "7,9", "7-18") or UID. `spacing_mm` replaces the header's. The
    paths in `long_axis` replace the study's own views. Raises `NoShortAxisStackError` if there is no stack.
    """
    paths, view_paths = normalise_paths(path), normalise_paths(long_axis) if use_long_axis else []
    use_study_views = use_long_axis and not view_paths
    stack_files: list[InputFile] = []
    with open_study_files(paths) as files:
        if selection := _select_volume_files(files, paths, series):
            study = read_volumes(selection, spacing_mm, use_study_views)
        else:
            from lvmesh.readers.dicom.reader import read_dicom

            study, stack_files = read_dicom(files, series, spacing_mm, use_study_views)
        return add_explicit_views(study, view_paths, stack_files) if view_paths else study


def describe_study(
    path: Paths, *, series: str | None = None, spacing_mm: Spacing | None = None, long_axis: Paths = ()
) -> StudyDescription:
    """Return what `read_study` would read, from the headers. Raises only if there is nothing to list."""
    paths, view_paths = normalise_paths(path), normalise_paths(long_axis)
    stack_files: list[InputFile] = []
    with open_study_files(paths) as files:
        try:
            if selection := _select_volume_files(files, paths, series):
                description = describe_volumes(selection, spacing_mm, with_views=not view_paths)
        except NoShortAxisStackError as error:
            return _describe_long_axis_volumes(paths, spacing_mm, error)
        if not selection:
            from lvmesh.readers.dicom.reader import describe_dicom

            description, stack_files = describe_dicom(files, series, spacing_mm, with_views=not view_paths)
        if not view_paths or description.geometry is None:
            return description
        view_set, _ = read_explicit_views(view_paths, description.geometry.stack, stack_files)
    return replace(description, long_axis_views=len(view_set.views), notes=description.notes + view_set.notes)


def compute_fingerprint(path: Paths) -> str:
    """Return a hash of the bytes of the study at `path`, independent of file names and times."""
    with open_study_files(normalise_paths(path)) as files:
        return hash_contents(_add_companion_files(files))


def compute_file_stamp(path: Paths) -> str:
    """Return a hash of the sizes and times of the files at `path`, which changes with their content."""
    with open_study_files(normalise_paths(path)) as files:
        stats = [(path.name, path.stat()) for path in list_disk_paths(_add_companion_files(files))]
    listing = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _describe_long_axis_volumes(
    paths: Sequence[Path], spacing_mm: Spacing | None, error: NoShortAxisStackError
) -> StudyDescription:
    """Describe volume files with no stack. Raises `error` if they hold no long-axis view either."""
    try:
        study = read_long_axis_study(paths, spacing_mm=spacing_mm)
    except InputError:
        raise error from None
    format, notes = study.provenance["format"], tuple(study.provenance["notes"])
    return StudyDescription(format, notes=notes, problem=str(error), long_axis_views=len(study.long_axis))


def _add_companion_files(files: Sequence[InputFile]) -> list[InputFile]:
    """Return `files` with the sidecars and data files that a reader would also open."""
    companions = []
    for file in filter(is_volume, files):
        companions += [sidecar for sidecar in list_sidecars(file) if sidecar.location.is_file()]
        if file.name.lower().endswith(DETACHED_SUFFIXES):
            with suppress(InputError):
                companions += open_volume(file).files
    return list({str(file.location): file for file in [*companions, *files]}.values())


def _select_volume_files(
    files: list[InputFile], paths: Sequence[Path], series: str | None
) -> Selection | None:
    """Return the study's volume files, or None if the study is DICOM."""
    if contains_dicom(files):
        return None
    study = format_study_name(paths)
    if not (volumes := filter_volume_files(files)):
        raise FileError(study, _explain_unreadable_files([file.name.lower() for file in files]))
    if series is not None:
        raise FileError(volumes[0], "is a volume file, but --series chooses among DICOM series.")
    return select_scan(volumes, study)


def _explain_unreadable_files(names: Sequence[str]) -> str:
    if not names:
        return "is empty."
    if all(name.endswith(RASTER_IMAGE_SUFFIXES) for name in names):
        return "holds only screenshots or other 2D image files: use the scanner's DICOM or a volume."
    for format, suffixes in UNSUPPORTED_FORMATS.items():
        if any(name.endswith(suffixes) for name in names):
            return f"is in {format} format, which lvmesh does not read: convert it to NIfTI."
    if any(name.endswith(UNSUPPORTED_ARCHIVE_SUFFIXES) for name in names):
        return "is packed in an archive other than zip: unpack it first."
    return "holds no readable DICOM, NIfTI, NRRD or MetaImage image."
