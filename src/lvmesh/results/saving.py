"""The operations on a result directory, with their locks: save, update in place, and regenerate outputs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lvmesh.errors import InputError, StaleError
from lvmesh.measurements.reference_ranges import ReferenceRanges
from lvmesh.options import DICOM_OUTPUTS, check_outputs
from lvmesh.outputs.file_names import DICOM, FORMAT
from lvmesh.results.base import BaseResult
from lvmesh.results.directory_writer import CACHED_PROPERTIES, back_up_dicom, commit_staged, write_result
from lvmesh.results.edited_files import apply_label_edits
from lvmesh.results.loading import read_result
from lvmesh.results.merging import merge_with_stored
from lvmesh.results.output_writers import stage_outputs
from lvmesh.storage.locking import create_staging_directory, lock_directory, remove_staging_directories
from lvmesh.storage.overwrite_protection import list_files
from lvmesh.storage.summary import (
    TABLES_MARKER_PREFIX,
    Summary,
    is_document_modified,
    read_summary,
    read_with_retry,
    require_summary,
)
from lvmesh.tables.reference_file import read_cohort_ranges
from lvmesh.tables.writing import refresh_parent_cohort


def save_result[R: BaseResult](
    result: R,
    directory: Path,
    outputs: Collection[str],
    *,
    overwrite: bool,
    batch: dict[str, Any] | None,
    ranges: ReferenceRanges | None = None,
) -> R:
    check_outputs(outputs)
    with _open_staging(directory) as staging_directory, lock_directory(directory):
        try:
            previous = read_summary(directory)
        except InputError:
            if not overwrite:
                raise
            previous = None
        if previous and not overwrite:
            result = merge_with_stored(result, previous)
        if DICOM_OUTPUTS & set(outputs) and not result.scan.directory:
            from lvmesh.outputs.dicom import check_exportable

            check_exportable(result.study)
        result = _attach_ranges(result, directory, previous, ranges)
        result = write_result(
            result, directory, previous, outputs, staging_directory, overwrite=overwrite, batch=batch
        )
    _update_tables(directory)
    return result


def update_result[R: BaseResult](
    directory: Path,
    change: Callable[[R], R],
    read: Callable[[Summary], R],
    outputs: Collection[str],
    *,
    revision: str | None,
    defer_outputs: bool,
    reader: str | None,
    ranges: ReferenceRanges | None,
) -> R:
    check_outputs(outputs)
    require_summary(directory)
    with (
        nullcontext() if defer_outputs else _open_staging(directory) as staging_directory,
        lock_directory(directory),
    ):
        previous = require_summary(directory)
        result = read(previous)
        if revision is not None and revision not in (previous.revision, result.revision):
            raise StaleError(f"{directory} has changed since this result was loaded: load it again.")
        result = change(apply_label_edits(result, previous.find_pending_edits(), reader=reader))
        result = _attach_ranges(result, directory, previous, ranges)
        result = write_result(result, directory, previous, outputs, staging_directory)
    _update_tables(directory)
    return result


def refresh_outputs(directory: Path | str, *, known: BaseResult | None = None) -> None:
    """Regenerate the outdated outputs, except those that the user changed, and update the cohort's tables.

    `known` avoids loading the result if it is still the directory's.
    """
    directory = Path(directory)
    summary = require_summary(directory)
    if summary.document["format"] < FORMAT:
        save_result(read_result(summary, BaseResult), directory, (), overwrite=False, batch=None)
        return
    with _open_staging(directory) as staging_directory:
        _regenerate_outputs(directory, staging_directory, known)
    _update_tables(directory)


def _regenerate_outputs(directory: Path, staging_directory: Path, cached: BaseResult | None) -> None:
    """Generate the files without the directory's lock, so that corrections can be saved meanwhile."""
    summary, result = read_with_retry(
        directory, lambda summary: (summary, read_result(summary, BaseResult, cached))
    )
    if summary.is_complete() or is_document_modified(directory):
        return
    manifest = summary.manifest
    outdated = [
        name
        for name in manifest.find_outdated_groups(directory)
        if not manifest.has_conflicts(directory, name)
    ]
    groups = manifest.required_keys.keys() & outdated
    staged = stage_outputs(result, groups, directory, staging_directory, stl="stl" in summary.outputs)
    with lock_directory(directory):
        latest = require_summary(directory)
        if (latest.revision, latest.manifest.required_keys) != (summary.revision, manifest.required_keys):
            return  # The process that changed the result regenerates its outputs.
        outdated = [
            name
            for name in outdated
            if not latest.manifest.has_conflicts(
                directory, name, list_files(staged[name]) if name in staged else ()
            )
        ]
        staged = {name: root for name, root in staged.items() if name in outdated}
        back_up_dicom(directory, outdated, staged)
        commit_staged(directory, latest.document, latest.manifest, outdated, staged)


def _attach_ranges[R: BaseResult](
    result: R, directory: Path, previous: Summary | None, ranges: ReferenceRanges | None
) -> R:
    """Return `result` with `ranges`, or else those of `previous`, of the cohort, or its own."""
    if ranges is None and previous:
        ranges = previous.reference_ranges
    if ranges is None:
        ranges = read_cohort_ranges(directory.resolve().parent)
    if ranges is None or ranges == result.reference_ranges:
        return result
    attached = replace(result, reference_ranges=ranges)
    attached.copy_cached_properties(result, CACHED_PROPERTIES)
    return attached


@contextmanager
def _open_staging(directory: Path) -> Iterator[Path]:
    """Yield a staging directory under a lock of its own, so that generating files blocks no correction."""
    with (
        lock_directory(directory, ".lvmesh-drawing-lock"),
        create_staging_directory(directory) as staging_directory,
    ):
        try:
            yield staging_directory
        finally:
            remove_staging_directories(directory / DICOM)  # See `stage_outputs`.
            with suppress(OSError):  # It is absent, or not empty.
                (directory / DICOM).rmdir()


def _update_tables(directory: Path) -> None:
    """Refresh the cohort's tables if a commit, of this process or of a killed one, has outdated them."""
    with lock_directory(directory):
        markers = list(directory.glob(f"{TABLES_MARKER_PREFIX}*"))
    if markers:
        refresh_parent_cohort(directory)
    for marker in markers:
        marker.unlink(missing_ok=True)
