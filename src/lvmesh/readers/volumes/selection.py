"""Selecting the volume files of a study: one cine, one file for each frame, or one for each slice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lvmesh.arrays import Voxels
from lvmesh.errors import InputError, NoShortAxisStackError
from lvmesh.geometry.affine import is_oblique
from lvmesh.geometry.cine import sanitise_voxels
from lvmesh.geometry.long_axis import MAX_TILT_DEG
from lvmesh.readers.files import FileError, InputFile
from lvmesh.readers.limits import MAX_PARALLEL_VIEWS, check_size
from lvmesh.readers.volumes.formats import PAIR_SUFFIXES, is_volume, open_volume
from lvmesh.readers.volumes.layout import is_time_series
from lvmesh.readers.volumes.sidecars import get_stem, has_label_name, read_hints
from lvmesh.readers.volumes.slice_files import join_slice_files
from lvmesh.readers.volumes.volume import Volume, explain_by_layout, is_label_image

SAME_GRID_MM = 0.05
MIN_FRAME_CORRELATION = 0.7
"""Only the heart differs between frames, whereas two patients differ everywhere."""
MIN_CINE_FILE_COUNT = 8
COARSE_PIXELS = 64
MAX_NAMES_LISTED = 6


@dataclass(frozen=True)
class Selection:
    stack: Volume
    planes: tuple[Volume, ...] = ()
    """The other volumes that may be long-axis views."""


def filter_volume_files(files: Sequence[InputFile]) -> list[InputFile]:
    """Return the `files` that are volume headers. Either file of a .hdr and .img pair selects the pair."""
    images = (file for file in files if file.name.lower().endswith((".img", ".img.gz")))
    headers = (file.get_sibling(get_stem(file) + suffix) for file in images for suffix in PAIR_SUFFIXES)
    return list(filter(is_volume, files)) or [header for header in headers if header.location.is_file()]


def open_scan_volumes(files: Sequence[InputFile]) -> tuple[list[Volume], list[InputError]]:
    """Return the headers of the `files` that are not named like labels, and the errors of unreadable ones."""
    volumes, errors = [], []
    for file in _sort_naturally([file for file in files if not has_label_name(file)] or files):
        try:
            volumes.append(open_volume(file))
        except InputError as error:
            errors.append(error)
    return volumes, errors


def open_label_volumes(files: Sequence[InputFile]) -> list[Volume]:
    """Return the headers of the `files` that are named like labels, or of all if none is."""
    label_files = [file for file in files if has_label_name(file)] or files
    return join_slice_files([open_volume(file) for file in _sort_naturally(label_files)])


def select_scan(files: Sequence[InputFile], study_name: str) -> Selection:
    """Select the short-axis scan among volume `files`. `study_name` is used in error messages."""
    opened, errors = open_scan_volumes(files)
    volumes = join_slice_files(opened)
    stacks = [volume for volume in volumes if volume.slice_count > 1 and not _is_long_axis(volume, volumes)]
    if len({volume.grid.shape for volume in stacks}) > 1:
        stacks = [volume for volume in stacks if not _has_frames_on_third_axis(volume)]
    # An unreadable file may be a frame or a slice, unless the cine is a single file.
    if errors and [volume in opened for volume in stacks if volume.frames > 1] != [True]:
        raise errors[0]
    if not stacks:
        raise NoShortAxisStackError(
            "The input has no short-axis stack, only a single slice or long-axis views."
        )
    with explain_by_layout(stacks[0]):
        selected = select_series(stacks, study_name, is_labels=False)
    if errors:
        note = f"Volume files that cannot be read were left out ({len(errors)} found)."
        selected = replace(selected, notes=(*selected.notes, note))
    return Selection(selected, tuple(volume for volume in volumes if volume not in stacks))


def select_series(volumes: Sequence[Volume], study_name: str, *, is_labels: bool) -> Volume:
    """Return the only cine among `volumes`, or all of them joined as frames. Raises if they are ambiguous."""
    cines = [volume for volume in volumes if volume.frames > 1]
    if len(cines) > 1:
        raise _build_ambiguity_error(study_name, cines, "cines")
    # Data sets keep copies of ED and ES beside a cine, not always with the same header.
    if not all(
        volume.grid.shape == cines[0].grid.shape if cines else is_same_grid(volume, volumes[0])
        for volume in volumes
    ):
        raise _build_ambiguity_error(study_name, volumes, "volumes on different grids")
    joined = _join_frames(cines or volumes, study_name, is_labels)
    if cines and len(volumes) > 1:
        note = f"The cine is used, not the single frames beside it ({len(volumes) - 1} found)."
        return replace(joined, notes=(*joined.notes, note))
    return joined


def is_same_grid(first: Volume, second: Volume) -> bool:
    """Return whether two volumes have the same shape, and affines within `SAME_GRID_MM`."""
    has_same_affine = np.allclose(first.grid.affine, second.grid.affine, rtol=0, atol=SAME_GRID_MM)
    return first.grid.shape == second.grid.shape and has_same_affine


def _is_long_axis(volume: Volume, volumes: Sequence[Volume]) -> bool:
    """Return whether a multi-slice `volume` is a set of long-axis planes, given the study's `volumes`."""
    if volume.is_short_axis:
        return False
    if not is_oblique(volume.grid.affine):
        cines = [other for other in volumes if other.frames > 1]
        slice_count = max((cine.slice_count for cine in cines), default=0)
        return volume in cines and volume.slice_count <= MAX_PARALLEL_VIEWS < slice_count
    return any(
        is_oblique(other.grid.affine)
        and abs(volume.normal @ other.normal) < np.cos(np.radians(MAX_TILT_DEG))
        and (volume.slice_count <= MAX_PARALLEL_VIEWS or (other.is_short_axis and other.slice_count > 1))
        for other in volumes
    )


def _has_frames_on_third_axis(volume: Volume) -> bool:
    """Return whether `volume` is an (x, y, frame) cine of one plane. Its voxels are decoded."""
    return volume.frames == 1 and is_time_series(volume.load_as_cine()[0])


def _sort_naturally(files: Sequence[InputFile]) -> list[InputFile]:
    """Sort `files` by name, with numbers compared by value: frame2 precedes frame10."""

    def get_sort_key(file: InputFile) -> list[tuple[str, int]]:
        return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", file.name.casefold())]

    return sorted(files, key=get_sort_key)


def _build_ambiguity_error(study_name: str, volumes: Sequence[Volume], description: str) -> FileError:
    names = [volume.files[0].name for volume in volumes[:MAX_NAMES_LISTED]]
    return FileError(
        study_name,
        f"holds {len(volumes)} {description}, which are not the frames of one study: "
        "name the one to use, or give them all to `lvmesh batch`.",
        file_names=names + ["…"] * (len(volumes) > MAX_NAMES_LISTED),
    )


def _join_frames(volumes: Sequence[Volume], study_name: str, is_labels: bool) -> Volume:
    """Return one volume with the frames of `volumes`, and the phases and body size from their sidecars."""
    first, hints = volumes[0], [read_hints(volume.files[0]) for volume in volumes]
    phases = tuple(hint.phase for hint in hints) if first.frames == 1 else ()
    if phases.count("ed") > 1 or phases.count("es") > 1:
        # A word in the name of every frame of a cine is not a phase, but initials for example.
        if len(set(phases)) > 1 or len(phases) < MIN_CINE_FILE_COUNT:
            raise _build_ambiguity_error(
                study_name, volumes, "volumes with several ED or ES frames among them"
            )
        phases = ()
    first = replace(
        first,
        phases=phases if any(phases) else (),
        height_cm=hints[0].height_cm,
        weight_kg=hints[0].weight_kg,
    )
    if len(volumes) == 1:
        return first
    check_size((*first.grid.shape, len(volumes)), "The series of frames")

    def decode_voxels() -> Voxels:
        frames = [volume.load() for volume in volumes]
        if is_labels:
            return np.concatenate(frames)
        for volume, frame in zip(volumes, frames, strict=True):
            if is_label_image(frame):
                raise FileError(volume.files[0], "is a label image: name only the frames of the scan.")
        with explain_by_layout(first):
            if not _are_correlated(frames):
                raise _build_ambiguity_error(study_name, volumes, "different scans")
        return np.concatenate(frames)

    return replace(
        first,
        files=tuple(file for volume in volumes for file in volume.files),
        frames=len(volumes),
        decode=decode_voxels,
        times_ms=None,
        notes=(*first.notes, f"The {len(volumes)} files are taken as frames, in the order of their names."),
    )


def _are_correlated(frames: Sequence[Voxels]) -> bool:
    """Return whether consecutive `frames` correlate by at least `MIN_FRAME_CORRELATION`."""
    steps = tuple(slice(None, None, max(1, length // COARSE_PIXELS)) for length in frames[0].shape)
    coarse = np.array([sanitise_voxels(frame[steps]).ravel() for frame in frames], dtype=float)
    # A blank frame has no correlation, and the quality checks report it.
    non_blank = coarse[np.ptp(coarse, axis=1) > 0]
    return len(non_blank) < 2 or bool(np.corrcoef(non_blank).diagonal(1).min() >= MIN_FRAME_CORRELATION)
