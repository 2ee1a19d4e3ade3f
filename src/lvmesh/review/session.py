"""The results under review. Cached results are validated against their directories on every access."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock

from lvmesh import tables
from lvmesh.errors import InputError, LvmeshError, StaleError
from lvmesh.results import Result, Summary, load, read_summary, update
from lvmesh.results.steps import normalise_reader
from lvmesh.review.output_scheduler import OutputScheduler
from lvmesh.review.progress_file import ProgressFile
from lvmesh.review.queue import QueueEntry, build_entry, build_queue

CACHE_SIZE = 3
"""Results kept in memory: the previous study, the open one and the next."""


class UnknownStudyError(InputError):
    pass


class Session:
    def __init__(self, directory: Path, reader: str | None = None) -> None:
        """`directory` is a cohort or a single result. `reader` is recorded with every correction."""
        self.reader = normalise_reader(reader)
        self._root = directory.resolve()
        if not self._root.is_dir():
            raise InputError(
                f"{directory} is not a directory: give the output directory of segment or batch."
            )
        self._is_single_result = read_summary(self._root) is not None
        self._parent_directory = self._root.parent if self._is_single_result else self._root
        self._rows: dict[str, tables.Row] = {}
        if not (self._is_single_result or tables.is_cohort(self._root) or self.read_queue()):
            raise InputError(f"{directory} holds no result: give the output directory of segment or batch.")
        self._cache: dict[str, Result] = {}
        self._cache_lock = Lock()
        self.progress = ProgressFile(self._root)
        self.output_scheduler = OutputScheduler(self._parent_directory, self._record_outputs_written)
        for study in self.progress.pending_studies:
            with suppress(UnknownStudyError):
                self._resolve_directory(study)
                self.output_scheduler.schedule_study(study)

    @property
    def name(self) -> str:
        return self._root.name

    def read_queue(self) -> list[QueueEntry]:
        summary = read_summary(self._root) if self._is_single_result else None
        rows = [tables.build_row(summary.document, self.name)] if summary else tables.cohort_rows(self._root)
        self._rows = {row["study"]: row for row in rows}
        return build_queue(rows)

    def read_entry(self, study: str) -> QueueEntry:
        return build_entry(tables.build_row(self._read_summary(study).document, study))

    def load_result(self, study: str) -> Result:
        """The current result of `study`. Label files edited in another program are imported first."""
        summary, result = self._read_summary(study), self._cache.get(study)
        if summary.has_pending_edit():
            return self.update_result(study, None, lambda result: result)
        if result is None or (result.revision, result.reference_ranges) != (
            summary.revision,
            summary.reference_ranges,
        ):
            result = load(summary.directory)
        self._cache_result(study, result)
        return result

    def update_result(self, study: str, revision: str | None, change: Callable[[Result], Result]) -> Result:
        """Apply `change` and save the result; the output files are regenerated in the background.

        Raises `StaleError` unless `revision` is None or that of the result that `change` would receive.
        """

        def apply_if_current(result: Result) -> Result:
            # `update` has imported any edited label files by now, so they count as a change too.
            if revision not in (None, result.revision):
                raise StaleError(f"{study} has changed since revision {revision}: load it again.")
            return change(result)

        directory = self._resolve_directory(study)
        self.progress.set_pending(study, True)
        with tables.deferred():
            updated = update(
                directory, apply_if_current, known=self._cache.get(study), draw=False, reader=self.reader
            )
        self._cache_result(study, updated)
        self.progress.set_pending(study, True)  # An earlier regeneration may have cleared it meanwhile.
        self.output_scheduler.schedule_study(study)
        return updated

    def list_warnings(self) -> list[str]:
        """One sentence for each output that is outdated, or that is written under another name."""
        warnings = list(self.output_scheduler.errors.values())
        with suppress(LvmeshError):  # The scheduler reports a damaged register.
            warnings += [
                f"{name} was changed by another program and is no longer updated: see {new_name}."
                for name, new_name in tables.find_diverted_tables(self._parent_directory).items()
            ]
        return warnings

    def _resolve_directory(self, study: str) -> Path:
        if study not in self._rows:
            self.read_queue()
        if study not in self._rows:
            raise UnknownStudyError("The directory under review holds no study of that name.")
        directory = self._parent_directory / study
        if not directory.resolve().is_relative_to(self._root):
            raise UnknownStudyError(f"{study} is a link that leads out of the directory under review.")
        return directory

    def _read_summary(self, study: str) -> Summary:
        summary = read_summary(self._resolve_directory(study))
        # The directory of a failed study may still hold the result of other images.
        if summary is None or self._rows[study]["status"] == "failed":
            raise InputError(self._rows[study]["reasons"] or f"{study} holds no result.")
        return summary

    def _cache_result(self, study: str, result: Result) -> None:
        with self._cache_lock:
            other_items = [item for item in self._cache.items() if item[0] != study]
            self._cache = dict([*other_items, (study, result)][-CACHE_SIZE:])

    def _record_outputs_written(self, study: str) -> None:
        with suppress(LvmeshError):
            self.progress.set_pending(study, not self._read_summary(study).is_complete())
