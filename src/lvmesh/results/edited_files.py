"""Conversion of edited label files to `EditedLabels` corrections."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lvmesh.anatomy.structures import list_regions
from lvmesh.arrays import Ints, Labels
from lvmesh.errors import InputError
from lvmesh.geometry.stack import CAVITY, RIGHT_VENTRICLE
from lvmesh.options import Options, check_number
from lvmesh.outputs.file_names import LABELS, SLICER
from lvmesh.outputs.slicer import parse_frame_number
from lvmesh.readers import read_labels
from lvmesh.results.base import BaseResult
from lvmesh.results.corrections import EditedLabels
from lvmesh.results.stale_labels import update_stale_labels
from lvmesh.storage.label_files import LabelFile, find_baseline
from lvmesh.storage.overwrite_protection import compute_sha256
from lvmesh.storage.summary import Summary

RASTER_TOLERANCE_PIXELS = 3
"""Without a baseline, up to this many pixels of a slice may differ from the rasterised mesh by rounding."""


def resolve_label_file(summary: Summary, path: Path) -> LabelFile:
    """Pair `path`, a label file of the result or a copy of one anywhere, with its baseline."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    name = f"{SLICER}/{path.name}" if parse_frame_number(path.name) is not None else LABELS
    return LabelFile(path, compute_sha256(path), find_baseline(summary.directory, summary.manifest, name))


def apply_label_edits[R: BaseResult](
    result: R, files: list[LabelFile], options: Options | None = None, reader: str | None = None
) -> R:
    """Return `result` with the edited slices of `files` as one further step, if there are any."""
    planes: dict[tuple[int, int], Labels] = {}
    # Only a single file that predates no correction holds the labels of the corrected result.
    is_current = len(files) == 1
    for file in files:
        edited_planes, is_stale = _find_edited_planes(result, file, options or Options())
        is_current &= not is_stale
        for (frame, index), plane in edited_planes.items():
            if not np.array_equal(planes.setdefault((frame, index), plane), plane):
                raise InputError(
                    f"Slice {index} of frame {frame} was edited differently in two label files:"
                    f" move one of {' and '.join(item.path.name for item in files)} elsewhere."
                )
    if not files:
        return result
    if planes:
        result = result.correct(EditedLabels(tuple(planes), np.stack(list(planes.values()))), reader=reader)
    key = result.labels_key if is_current else ""
    return replace(result, label_files={**result.label_files, **{file.sha256: key for file in files}})


def _find_edited_planes(
    result: BaseResult, file: LabelFile, options: Options
) -> tuple[dict[tuple[int, int], Labels], bool]:
    """Return the edited (y, x) planes by (frame, slice), and whether `file` predates a correction."""
    try:
        after = _read_standard_labels(file.path, result, options)
    except InputError as error:
        raise InputError(f"{error} The file is unchanged: repair it, or delete it to discard it.") from error
    frame_count = len(result.cine.voxels)
    frames = list(range(frame_count)) if len(after) == frame_count else [_get_frame_number(file, options)]
    check_number("frame", frames[0], frame_count)
    if file.baseline:
        with file.open_baseline() as baseline_path:
            before, tolerance = _read_standard_labels(baseline_path, result, Options()), 0
        before = before[frames] if len(before) > len(frames) else before
    else:
        before, tolerance = result.labels[frames], RASTER_TOLERANCE_PIXELS if result.origin.redrawn else 0
    path, directory = file.path.resolve(), result.scan.directory
    is_copy = not (directory and (path == directory / LABELS or path.parent == directory / SLICER))
    merged = update_stale_labels(result, after, frames, is_copy=is_copy)
    is_stale = _count_differences(merged, after) > 0
    is_edited = _count_differences(np.broadcast_to(before, after.shape), after) > tolerance
    is_edited &= ~is_stale | (_count_differences(merged, (result.labels[frame] for frame in frames)) > 0)
    planes = {
        (frames[frame], index): merged[frame, index] for frame, index in np.argwhere(is_edited).tolist()
    }
    return planes, bool(is_stale.any())


def _count_differences(first: Iterable[Labels], second: Iterable[Labels]) -> Ints:
    """Return (frame, slice) the number of differing pixels. It avoids masks of the whole cine."""
    return np.array(
        [[np.count_nonzero(plane) for plane in a != b] for a, b in zip(first, second, strict=True)]
    )


def _get_frame_number(file: LabelFile, options: Options) -> int:
    for frame in (parse_frame_number(file.path.name), options.ed_frame, options.es_frame):
        if frame is not None:
            return frame
    raise InputError(
        f"{file.path} has one frame, and the result has more: name it with --ed-frame or --es-frame."
    )


def _read_standard_labels(path: Path, result: BaseResult, options: Options) -> Labels:
    """Return (frame, slice, y, x) labels with lvmesh's label values, whichever values `path` uses."""
    from lvmesh.evidence.label_values import standardise_labels

    values = read_labels(path, image=result.study).cine.voxels
    cavity = options.cavity_label or result.origin.options.cavity_label
    myocardium = options.myocardium_label or result.origin.options.myocardium_label
    in_cavity = values[:, (result.labels == CAVITY).any(axis=0)]
    value_counts = np.bincount(in_cavity[in_cavity > 0], minlength=RIGHT_VENTRICLE + 1)[
        [CAVITY, RIGHT_VENTRICLE]
    ]
    if (
        values.max() <= max(region.value for region in list_regions())
        and value_counts[0] >= value_counts[1]
        and not (options.cavity_label or options.myocardium_label)
    ):
        return values
    return standardise_labels(values, cavity=cavity, myocardium=myocardium)
