"""Writing a result and its outputs into a directory whose lock the caller holds."""

import logging
import shutil
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from lvmesh.atomic import write_atomically
from lvmesh.errors import InputError
from lvmesh.options import DEFAULT_OUTPUTS, DICOM_OUTPUTS, has_dicom_extra
from lvmesh.outputs.file_names import DICOM, OUTDATED_DICOM, STORED
from lvmesh.results.base import BaseResult
from lvmesh.results.output_writers import compute_output_keys, stage_outputs
from lvmesh.results.reconciliation import check_save_allowed, reconcile_groups
from lvmesh.results.record import build_document
from lvmesh.results.serialization import encode_measurements, get_archive, to_record
from lvmesh.results.undo import select_checkpoints
from lvmesh.storage import schema
from lvmesh.storage.archive import Archive
from lvmesh.storage.manifest import OutputManifest
from lvmesh.storage.overwrite_protection import list_files
from lvmesh.storage.summary import (
    Summary,
    get_archive_name,
)
from lvmesh.storage.transaction import commit_result

CACHED_PROPERTIES = ("measurements", "motion", "labels", "labels_key", "revision")
"""The properties of a result that saving does not change."""
_log = logging.getLogger("lvmesh")


def write_result[R: BaseResult](
    result: R,
    directory: Path,
    previous: Summary | None,
    outputs: Collection[str],
    staging_directory: Path | None,
    *,
    overwrite: bool = False,
    batch: dict[str, Any] | None = None,
) -> R:
    """Return `result` as stored. Without `staging_directory`, outdated outputs are only removed."""
    groups = reconcile_groups(result, directory, previous, overwrite=overwrite)
    same_scan = previous if previous and previous.matches_scan(result.study) else None
    names = _select_output_names(directory, outputs, same_scan)
    if result.label_files and "labels" in groups:
        names.add("labels")
    manifest = OutputManifest(compute_output_keys(result, names, directory), groups)
    if not result.has_stack and (skipped := set(outputs) - {*DEFAULT_OUTPUTS, *manifest.required_keys}):
        _log.warning(
            "%s has no short-axis stack, and gets no %s.", directory.name, ", ".join(sorted(skipped))
        )
    outdated, staged = manifest.find_outdated_groups(directory), {}
    archives = {"images": get_archive(result.scan), "automatic": get_archive(result.automatic)}
    with ThreadPoolExecutor(1) as pool:
        # Compression releases the GIL, so it overlaps with measuring.
        compressing = pool.submit(_compress_archives, archives, directory, overwrite=overwrite)
        if staging_directory:
            required = manifest.required_keys.keys() & outdated
            staged = stage_outputs(result, required, directory, staging_directory, stl="stl" in names)
        document, outcome = build_document(result), {"corrected": _build_outcome_archive(result)}
    if DICOM_OUTPUTS & set(outputs) and "dicom" in outdated and "dicom" not in staged:
        raise InputError(
            "DICOM results refer to their source images: run `lvmesh segment --dicom` on the scan."
        )
    new_names = [name for root in staged.values() for name in list_files(root)]
    input_names = check_save_allowed(result, directory, manifest, outdated, new_names, overwrite=overwrite)

    step_ids = [step.id for step in result.steps]
    known_ids = [*previous.document["undone_steps"], *previous.document["steps"]] if previous else []
    (directory / STORED).mkdir(exist_ok=True)
    contents = compressing.result() | _compress_archives(outcome, directory, overwrite=overwrite)
    for path, content in contents.items():
        write_atomically(path, content)
    document |= {
        "steps": step_ids,
        "undone_steps": [step_id for step_id in known_ids if step_id not in step_ids],
        "stored": {name: archive.digest for name, archive in (archives | outcome).items()},
        "batch": batch or (same_scan.batch if same_scan else None),
        "outputs": {"names": sorted(names)},
    }
    if same_scan:
        back_up_dicom(directory, outdated, staged)
    commit = commit_staged if staging_directory else commit_result
    commit(directory, document, manifest, outdated, staged, input_names)
    if previous and not same_scan:
        shutil.rmtree(directory / OUTDATED_DICOM, ignore_errors=True)  # They may identify another patient.
    scan = result.scan
    if scan.directory != directory.resolve():
        scan = replace(scan, directory=directory.resolve())
    saved = replace(result, scan=scan, undone_step_ids=frozenset(), label_files={})
    saved.copy_cached_properties(result, CACHED_PROPERTIES)
    return saved


def _select_output_names(directory: Path, requested: Collection[str], previous: Summary | None) -> set[str]:
    """Return the `requested` outputs, those that `previous` has, and those that they depend on."""
    names = {*requested, *(previous.outputs if previous else ())}
    if not _has_dicom(directory):
        # The user removed them, perhaps because they identify the patient.
        names -= DICOM_OUTPUTS - set(requested)
    if "rtstruct" in names:
        names.add("dicom")  # After a correction, the references to the scan are read from the segmentations.
    if "stl" in names:
        names.add("meshes")
    return names


def _build_outcome_archive(result: BaseResult) -> Archive:
    state = to_record(result.state) if result.steps else None
    checkpoints = to_record(list(select_checkpoints(result.previous_states).items()))
    return Archive(
        schema.Outcome(to_record(result.steps), state, encode_measurements(result.measurements), checkpoints)
    )


def _compress_archives(
    archives: Mapping[str, Archive], directory: Path, *, overwrite: bool
) -> dict[Path, bytes]:
    """Return by path the content of the named `archives` that `directory` lacks, or with `overwrite` all."""
    by_path = {directory / get_archive_name(name, item.digest): item for name, item in archives.items()}
    return {path: item.compress() for path, item in by_path.items() if overwrite or not path.is_file()}


def commit_staged(
    directory: Path,
    document: dict[str, Any],
    manifest: OutputManifest,
    outdated: Collection[str],
    staged: Mapping[str, Path],
    protected_names: Collection[str] = (),
) -> None:
    """Commit, and stop requiring the outdated outputs that could not be generated."""
    failed = (manifest.required_keys.keys() & outdated) - staged.keys()
    if "dicom" in failed and _has_dicom(directory):
        _log.warning(
            "The DICOM results no longer match the result, and cannot be rewritten without the %s."
            " They were moved to %s. With it, `lvmesh segment --dicom` writes new ones.",
            "scan" if has_dicom_extra() else '"dicom" extra',
            directory / OUTDATED_DICOM,
        )
    required_keys = {name: key for name, key in manifest.required_keys.items() if name not in failed}
    outputs = {"names": [name for name in document["outputs"]["names"] if name not in failed]}
    manifest = replace(manifest, required_keys=required_keys)
    commit_result(directory, document | {"outputs": outputs}, manifest, outdated, staged, protected_names)
    if "dicom" in staged:
        shutil.rmtree(directory / OUTDATED_DICOM, ignore_errors=True)


def back_up_dicom(directory: Path, outdated: Collection[str], staged: Collection[str]) -> None:
    """Copy DICOM results that are removed without replacement. They hold the references to the scan."""
    if "dicom" in outdated and "dicom" not in staged and any(directory.glob(f"{DICOM}/*.dcm")):
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(directory / DICOM, directory / OUTDATED_DICOM, ignore=hidden, dirs_exist_ok=True)


def _has_dicom(directory: Path) -> bool:
    return any(any(directory.glob(f"{name}/*.dcm")) for name in (DICOM, OUTDATED_DICOM))
