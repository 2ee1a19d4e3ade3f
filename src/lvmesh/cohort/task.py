"""One study of a batch, as a worker runs it. A current result is skipped, and no exception escapes."""

import hashlib
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from lvmesh.cohort.studies import Entry
from lvmesh.errors import InputError, LvmeshError, ModelError, format_error
from lvmesh.inputs import resolve_contours, resolve_study
from lvmesh.model.file import Model, load_model
from lvmesh.options import Features
from lvmesh.pipeline import segment
from lvmesh.readers import Study, compute_file_stamp, compute_fingerprint, read_labels, redact_file_names
from lvmesh.readers.contours.signature import contains_contours
from lvmesh.results import Result, update
from lvmesh.storage.summary import Summary, read_summary
from lvmesh.tables import deferred
from lvmesh.version import __version__

type FailureCause = Literal["unreachable input", "other images"]

OTHER_IMAGES_MESSAGE = (
    "Its directory holds a corrected result of other images: move that directory, or use --overwrite."
)


@dataclass(frozen=True)
class Job:
    """The settings that are common to all studies of a batch."""

    features: Features | Literal["labels"]
    model: Path | None
    model_sha256: str
    outputs: tuple[str, ...]
    overwrite: bool


@dataclass(frozen=True)
class Outcome:
    name: str
    failure: str | None = None
    """The error message, without any path or file name; None on success."""
    cause: FailureCause | None = None


@dataclass(frozen=True)
class Task:
    entry: Entry
    directory: Path
    job: Job
    initial_revision: str | None = None
    """With `job.overwrite`, the revision that `directory` held when the batch started. No other revision is
    overwritten, so a task that is executed twice cannot discard a review made in between."""

    def create_failure(self, message: str, cause: FailureCause | None = None) -> Outcome:
        return Outcome(self.directory.name, message.replace(f"{self.directory.parent}{os.sep}", ""), cause)


def create_task(entry: Entry, directory: Path, job: Job) -> Task:
    """Return the task for `entry`, without the manifest's cells, which may identify the patient."""
    summary = None
    with suppress(LvmeshError):  # The worker reports it.
        summary = read_summary(directory) if job.overwrite else None
    return Task(replace(entry, columns={}), directory, job, summary.revision if summary else None)


def run_task(task: Task) -> Outcome:
    try:
        # The batch updates the tables itself, at intervals.
        with deferred(), threadpool_limits(1):
            return _process_study(task)
    except LvmeshError as error:
        return task.create_failure(_format_error(error))
    except Exception as error:
        return task.create_failure(_format_unexpected_error(error))


def read_input(entry: Entry, job: Job) -> Study:
    """Read the images that identify the result of `entry`: its scan, or its labels if it has no scan."""
    if job.features != "labels":
        return resolve_study(entry.files, entry.options)
    if contains_contours(entry.files):
        return resolve_contours(entry.files, entry.image or None, entry.options)[1]
    if entry.image:
        return resolve_study(entry.image, entry.options)
    return read_labels(entry.files, spacing_mm=entry.options.spacing_mm)


def _process_study(task: Task) -> Outcome:
    job, directory, success = task.job, task.directory, Outcome(task.directory.name)
    previous = _read_previous_summary(task)
    overwrite = job.overwrite and (previous is None or previous.revision == task.initial_revision)
    try:
        stamp = _compute_stamp(task, (previous and previous.batch) or {})
    except InputError as error:
        return task.create_failure(_format_error(error), "unreachable input")
    has_pending_edit = previous is not None and previous.has_pending_edit()
    has_user_changes = has_pending_edit or (previous is not None and _has_corrections(previous, job))
    if previous and _is_current(previous, stamp, job) and not (has_user_changes and overwrite):
        if not has_pending_edit and (not previous.is_complete() or previous.find_changed_label_files()):
            update(directory, lambda result: result)  # Regenerates missing or truncated files.
        return success

    study = read_input(task.entry, job)
    if previous and has_user_changes and not overwrite:
        if not previous.matches_scan(study):
            return task.create_failure(OTHER_IMAGES_MESSAGE, "other images")
        if has_pending_edit:
            return success  # The row reports the edit.
    _compute_result(task, study).save(directory, outputs=job.outputs, overwrite=overwrite, batch=stamp)
    return success


def _read_previous_summary(task: Task) -> Summary | None:
    try:
        return read_summary(task.directory)
    except InputError:
        if task.job.overwrite:
            return None
        raise


def _has_corrections(summary: Summary, job: Job) -> bool:
    """Fitted labels count as a correction, unless a batch fitted them and `job` fits labels too."""
    if job.features == "labels" and summary.batch and summary.batch.get("fit"):
        return bool(summary.document["corrections"])
    return summary.corrected or bool(summary.sign_off)


def _compute_result(task: Task, study: Study) -> Result:
    entry, job = task.entry, task.job
    model = _load_verified_model(job.model, job.model_sha256)
    if job.features == "labels":
        from lvmesh.fitting import fit

        return fit(entry.files, image=study if entry.image else None, model=model, options=entry.options)
    return segment(study, features=job.features, model=model, options=entry.options, threads=1)


def _compute_stamp(task: Task, previous_stamp: dict[str, Any]) -> dict[str, Any]:
    """Hash everything that determines the result. Files with unchanged sizes and times are not read."""
    entry, job = task.entry, task.job
    extra_files = [*(entry.image if job.features == "labels" else ()), *entry.options.long_axis]
    file_state = compute_file_stamp([*entry.files, *extra_files])
    if any(path.is_dir() and not any(path.iterdir()) for path in entry.files):
        raise InputError("The input is empty.")  # Typically the mount point of an unmounted drive.
    if previous_stamp.get("files") == file_state:
        hashes = {key: previous_stamp[key] for key in ("input", "beside")}
    else:
        hashes = {
            "input": compute_fingerprint(entry.files),
            "beside": compute_fingerprint(extra_files) if extra_files else None,
        }
    options = asdict(entry.options) | {"long_axis": None}
    settings = ascii((__version__, job.features, job.model_sha256, options))
    settings_hash = hashlib.sha256(settings.encode()).hexdigest()
    return hashes | {"files": file_state, "settings": settings_hash, "fit": job.features == "labels"}


def _is_current(summary: Summary, stamp: dict[str, Any], job: Job) -> bool:
    stored_stamp = summary.batch or {}
    is_unchanged = all(stored_stamp.get(key) == stamp[key] for key in ("input", "beside", "settings"))
    return is_unchanged and set(job.outputs) <= set(summary.outputs)


def _format_error(error: LvmeshError) -> str:
    return " ".join(redact_file_names(error).split())


def _format_unexpected_error(error: Exception) -> str:
    """Omit the message of `error`: another library's can quote a path, or a header with a patient name."""
    if isinstance(error, MemoryError):
        return format_error(error)
    detail = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
    return f"Unexpected {type(error).__name__}{detail}. Run this study alone to see more."


@lru_cache(maxsize=2)
def _load_verified_model(path: Path | None, sha256: str) -> Model:
    model = load_model(path)
    if model.sha256 != sha256:
        raise ModelError(
            f"The worker's model has SHA-256 {model.sha256[:12]}, not the batch's {sha256[:12]}."
        )
    return model
