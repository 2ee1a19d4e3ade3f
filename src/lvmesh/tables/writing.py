"""Regeneration of a cohort's tables and page from its result directories."""

import hashlib
import logging
import os
from collections.abc import Container, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from lvmesh.atomic import PARTIAL_PREFIX, write_atomically
from lvmesh.errors import OutputError, format_error
from lvmesh.outputs.table import Sheet, format_csv
from lvmesh.storage.overwrite_protection import compute_sha256, find_replaceable_path
from lvmesh.tables.files import CURVES, METHODS, PAGE, SEGMENTS, TABLE, TABLE_NAMES, WORKBOOK
from lvmesh.tables.group_sheets import build_group_sheets
from lvmesh.tables.groups import summarise_groups
from lvmesh.tables.long_tables import CURVE_TABLE, SEGMENT_TABLE
from lvmesh.tables.methods import build_methods_text
from lvmesh.tables.reading import Cohort, read_cohort
from lvmesh.tables.register import Register, is_cohort, lock_register, write_register
from lvmesh.tables.row_index import IncrementalEncoder
from lvmesh.tables.rows import COLUMNS, Row, list_outside_columns

_log = logging.getLogger(__name__)
_is_deferred = ContextVar("is_deferred", default=False)


def refresh_parent_cohort(result_directory: Path | str) -> None:
    """Refresh the cohort that contains `result_directory`, if there is one.

    The result is already saved, so a failure is only logged as a warning.
    """
    # The cohort may contain a link to the result, or `result_directory` may be a link into the cohort.
    unresolved = Path(os.path.abspath(result_directory))  # noqa: PTH100
    parents = {unresolved.parent.resolve(), Path(result_directory).resolve().parent}
    for parent in () if _is_deferred.get() else filter(is_cohort, parents):
        try:
            refresh(parent)
        except Exception as error:
            _log.warning(
                "The result is saved, but its cohort's tables are out of date. %s", format_error(error)
            )


@contextmanager
def deferred() -> Iterator[None]:
    """Within this block, saving a result does not update its cohort's tables. Call `refresh` afterwards."""
    token = _is_deferred.set(True)
    try:
        yield
    finally:
        _is_deferred.reset(token)


def refresh(directory: Path | str) -> list[Row]:
    """Write the tables and the page of the results in `directory`, and return the rows."""
    directory = Path(directory)
    # Hashing, compression and file access release the GIL, so they overlap with rendering.
    with lock_register(directory) as register, ThreadPoolExecutor(1) as pool:
        paths = pool.submit(_select_paths, directory, register)
        cohort = read_cohort(directory, register)
        encoder = IncrementalEncoder(directory, register.file_names, cohort)
        contents = _render_files(cohort, paths.result(), encoder, pool)
        encoder.write_index()
        _replace_files(directory, register, contents, pool)
    return cohort.rows


def _select_paths(directory: Path, register: Register, unmodified: Container[Path] = ()) -> dict[str, Path]:
    """Return where to write each table. The paths in `unmodified` are not hashed again."""
    paths = (directory / name for name in TABLE_NAMES)
    return {
        path.name: path if path in unmodified else find_replaceable_path(path, register.checksums)
        for path in paths
    }


def _render_files(
    cohort: Cohort, paths: dict[str, Path], encoder: IncrementalEncoder, pool: Executor
) -> dict[str, bytes]:
    from lvmesh.tables.page import render_page

    marks = {
        (index, column): side
        for index, row in enumerate(cohort.rows)
        for side in ("below", "above")
        for column in list_outside_columns(row, side)
    }
    columns = list(dict.fromkeys([*COLUMNS, *cohort.keep]))
    studies = Sheet("Studies", columns, [list(row.values()) for row in cohort.rows], marks=marks)
    groups = summarise_groups(cohort.rows, cohort.group_by, cohort.keep)
    group_sheets = build_group_sheets(groups) if groups else []
    workbook = pool.submit(encoder.encode_workbook, [studies, *group_sheets])
    downloads = [paths[name].name for name in (TABLE, WORKBOOK, SEGMENTS, CURVES)]
    methods = build_methods_text(cohort)
    return {
        TABLE: encoder.encode_csv(TABLE, columns, lambda row: format_csv([list(row.values())])),
        PAGE: render_page(cohort, group_sheets[:2], methods, downloads).encode(errors="replace"),
        SEGMENTS: SEGMENT_TABLE.encode_csv(cohort, encoder),
        CURVES: CURVE_TABLE.encode_csv(cohort, encoder),
        METHODS: f"{methods}\n".encode(errors="replace"),
        WORKBOOK: workbook.result(),
    }


def _replace_files(directory: Path, register: Register, contents: dict[str, bytes], pool: Executor) -> None:
    new_digests = pool.map(hashlib.sha256, contents.values())
    old_paths = [directory / name for name in {*TABLE_NAMES, *register.file_names.values()}]
    old_checksums = {path: compute_sha256(path) for path in old_paths if path.is_file()}
    unmodified = {
        path: checksum for path, checksum in old_checksums.items() if checksum in register.checksums
    }
    new_checksums = {name: digest.hexdigest() for name, digest in zip(contents, new_digests, strict=True)}
    # Selected again, because the user may have saved one of the files while `contents` were rendered.
    paths = _select_paths(directory, register, unmodified)
    # Both sets of checksums are recorded first, so that a kill leaves only replaceable files.
    register.checksums = [*unmodified.values(), *new_checksums.values()]
    register.file_names = {name: path.name for name, path in paths.items()}
    write_register(directory, register)
    blocked_paths = []
    for name, path in paths.items():
        try:
            if unmodified.get(path) != new_checksums[name]:
                write_atomically(path, contents[name])
        except PermissionError:
            blocked_paths.append(path)
        if path.name != name:
            _log.warning(
                "%s is not as lvmesh wrote it, and is left alone: see %s.", directory / name, path.name
            )
    partial_files = [
        file for path in paths.values() for file in directory.glob(f"{PARTIAL_PREFIX}*-{path.name}")
    ]
    for stale_path in (*partial_files, *(unmodified.keys() - paths.values())):
        stale_path.unlink()
    if blocked_paths:
        raise OutputError(
            f"Cannot replace {blocked_paths[0]}: close it, and run `lvmesh tables {directory}`."
        )
