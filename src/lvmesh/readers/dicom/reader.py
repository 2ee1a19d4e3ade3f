"""Reading a DICOM study, or describing it from its headers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydicom import Dataset

from lvmesh.errors import InputError, NoShortAxisStackError
from lvmesh.geometry.affine import Spacing
from lvmesh.geometry.cine import Cine, sanitise_voxels
from lvmesh.geometry.long_axis import NOT_PERPENDICULAR
from lvmesh.geometry.stack import Stack
from lvmesh.options import HEIGHTS_CM, WEIGHTS_KG
from lvmesh.readers.description import Geometry, SeriesDescription, StudyDescription
from lvmesh.readers.dicom.choice import StackSelection, filter_named_runs, format_series_numbers, select_stack
from lvmesh.readers.dicom.elements import Elements, suppress_pydicom_warnings
from lvmesh.readers.dicom.images import Inventory, build_inventory
from lvmesh.readers.dicom.long_axis import ACCEPTED, ViewStatuses, read_views, select_views
from lvmesh.readers.dicom.pixels import decode_stack
from lvmesh.readers.dicom.plan import Plan, build_plan
from lvmesh.readers.dicom.runs import deduplicate_images, find_runs, group_by
from lvmesh.readers.dicom.source import build_source, build_source_image, read_patient_header
from lvmesh.readers.dicom.stacks import Candidate, find_adjacent_cines, find_stacks
from lvmesh.readers.dicom_source import DicomReferences
from lvmesh.readers.files import InputFile, hash_contents, list_disk_paths
from lvmesh.readers.grid import Grid
from lvmesh.readers.study import Study, ViewSet, build_provenance, describe_skipped_views
from lvmesh.readers.volumes.sidecars import filter_range

FORMAT = "DICOM"
PLAUSIBLE_WEIGHTS_KG = (1.5, WEIGHTS_KG[1])
"""In a header, 1 kg is a placeholder."""


@dataclass(frozen=True)
class _StudyIndex:
    inventory: Inventory
    selection: StackSelection
    duplicate_count: int


def read_dicom(
    files: Sequence[InputFile], series: str | None, spacing_mm: Spacing | None, with_views: bool
) -> tuple[Study, list[InputFile]]:
    """Return the study in `files`, and one file of each slice of its stack."""
    with suppress_pydicom_warnings():
        study_index = _index_files(files, series)
        plan = _build_checked_plan(study_index, spacing_mm)
        voxels = sanitise_voxels(decode_stack(plan))
        source = build_source(plan, study_index.inventory.images)
        height_cm, weight_kg = _parse_body_size(source.header)
    statuses = _select_study_views(study_index, plan)
    views, notes = (
        read_views(statuses) if with_views else ([], describe_skipped_views(_count_views(statuses)))
    )
    timing = plan.timing
    cine = Cine(
        voxels,
        plan.stack,
        timing.times_ms,
        timing.whole_cycle,
        timing.cycle_ms,
        height_cm,
        weight_kg,
        plan.concerns,
    )
    runs = [slice_plan.run for slice_plan in plan.slices]
    sha256 = hash_contents({image.file for run in runs for image in run.images})
    numbers = [run.first.series.number for run in runs]
    provenance = build_provenance(cine, FORMAT, sha256, series=numbers, notes=plan.notes)
    paths = list_disk_paths(image.file for image in study_index.inventory.images)
    study = Study(cine, provenance, paths, Grid.from_stack(plan.stack), source)
    return study.replace_views(views, notes), _list_slice_files(plan)


def describe_dicom(
    files: Sequence[InputFile], series: str | None, spacing_mm: Spacing | None, with_views: bool
) -> tuple[StudyDescription, list[InputFile]]:
    """Return the description of the study in `files`, and one file of each slice of its stack."""
    with suppress_pydicom_warnings():
        study_index = _index_files(files, series)
    try:
        plan = _build_checked_plan(study_index, spacing_mm)
    except InputError as error:
        has_no_stack = isinstance(error, NoShortAxisStackError)
        statuses = select_views(list(study_index.selection.reasons), None) if has_no_stack else {}
        listing = _list_series(study_index, {run: text for run, text in statuses.items() if text in ACCEPTED})
        return StudyDescription(
            FORMAT, listing, problem=str(error), long_axis_views=_count_views(statuses)
        ), []
    timing, statuses = plan.timing, _select_study_views(study_index, plan) if with_views else {}
    description = StudyDescription(
        FORMAT,
        _list_series(study_index, statuses),
        Geometry(plan.stack, timing.frames, timing.times_ms, timing.whole_cycle, timing.cycle_ms),
        plan.notes,
        plan.concerns,
        long_axis_views=_count_views(statuses),
    )
    return description, _list_slice_files(plan)


def read_dicom_views(
    files: Sequence[InputFile],
    stack: Stack | None,
    slice_files: Sequence[InputFile],
    series: str | None = None,
) -> ViewSet:
    """Read the long-axis cines in `files`, or in their `series`. Raises `InputError` if none is usable.

    `slice_files` are DICOM files of `stack`, whose patient and frame of reference the cines are compared to.
    """
    with suppress_pydicom_warnings():
        inventory, stack_runs = build_inventory(files), find_runs(build_inventory(slice_files).images)
        runs = find_runs(deduplicate_images(inventory.images))
    runs = runs if series is None else filter_named_runs(runs, series)
    if not stack_runs and len({run.first.series.patient for run in runs}) > 1:
        raise InputError("The DICOM files are of several patients: give one patient's files.")
    statuses = select_views(find_stacks(runs), stack, stack_runs)
    views, notes = read_views(statuses)
    if not views:
        if inventory.damaged:
            raise inventory.damaged[0][0]
        reasons = {"cannot be decoded" if text in ACCEPTED else text for text in statuses.values()}
        raise InputError(f"It holds no usable long-axis view ({'; '.join(sorted(reasons)) or 'no cine'}).")
    if inventory.damaged:
        notes.append(f"Truncated or corrupt files were left out ({len(inventory.damaged)} found).")
    accepted = [run for run, status in statuses.items() if status in ACCEPTED]
    with suppress_pydicom_warnings():
        header = read_patient_header(accepted[0].first.file)
        height_cm, weight_kg = _parse_body_size(header)
    view_files = tuple({image.file: None for run in accepted for image in run.images})
    references = DicomReferences(
        header, tuple(tuple(map(build_source_image, run.images)) for run in accepted)
    )
    return ViewSet(tuple(views), tuple(notes), FORMAT, view_files, height_cm, weight_kg, references)


def _parse_body_size(header: Dataset) -> tuple[float | None, float | None]:
    """Return (height in cm, weight in kg), each None unless it is plausible."""
    patient = Elements(header)
    size, weight = patient.get_number("PatientSize") or 0, patient.get_number("PatientWeight") or 0
    # The standard's unit is metres, but some consoles write centimetres.
    height_cm = filter_range(100 * size, HEIGHTS_CM) or filter_range(size, HEIGHTS_CM)
    return height_cm, filter_range(weight, PLAUSIBLE_WEIGHTS_KG)


def _list_slice_files(plan: Plan) -> list[InputFile]:
    return list(dict.fromkeys(slice_plan.run.first.file for slice_plan in plan.slices))


def _select_study_views(study_index: _StudyIndex, plan: Plan) -> ViewStatuses:
    others = [stack for stack in study_index.selection.reasons if stack is not study_index.selection.selected]
    return select_views(others, plan.header_stack, [slice_plan.run for slice_plan in plan.slices])


def _count_views(statuses: ViewStatuses) -> int:
    return sum(status in ACCEPTED for status in statuses.values())


def _index_files(files: Sequence[InputFile], series: str | None) -> _StudyIndex:
    inventory = build_inventory(files)
    images = deduplicate_images(inventory.images)
    return _StudyIndex(
        inventory, select_stack(find_runs(images), series), len(inventory.images) - len(images)
    )


def _build_checked_plan(study_index: _StudyIndex, spacing_mm: Spacing | None) -> Plan:
    inventory, selection = study_index.inventory, study_index.selection
    if not inventory.images and not inventory.damaged:
        reasons = "; ".join(sorted({reason for _, reason in inventory.unusable})) or "no images"
        raise InputError(f"The DICOM files hold no slices of a scan ({reasons}).")
    if selection.selected is None:
        assert selection.error
        if inventory.damaged and all(len(stack.slices) == 1 for stack in selection.reasons):
            raise inventory.damaged[0][0]
        raise selection.error
    plan = build_plan(selection.selected, spacing_mm)
    notes = list(plan.notes)
    if adjacent := find_adjacent_cines(selection.selected, selection.reasons):
        notes.append(f"Cines next to the stack are not part of it: series {format_series_numbers(adjacent)}.")
    if study_index.duplicate_count:
        notes.append(f"Copies of images count once ({study_index.duplicate_count} found).")
    plan = replace(plan, notes=tuple(notes))
    return _check_damaged_files(plan, selection.selected, inventory) if inventory.damaged else plan


def _check_damaged_files(plan: Plan, selected: Candidate, inventory: Inventory) -> Plan:
    """Raise the error of a damaged file that `selected` needs, or else return `plan` with a message."""
    stack_uids = {series.uid for series in selected.series}
    has_gaps = not selected.is_even or any(len(run.images) != selected.frames for run in selected.slices)
    readable_uids = {image.series.uid for image in inventory.images}
    for error, series_uid in inventory.damaged:
        if series_uid in stack_uids or (has_gaps and series_uid not in readable_uids):
            raise error
    message = f"Truncated or corrupt files were left out ({len(inventory.damaged)} found)"
    # With one file for each slice, a lost end slice leaves no gap.
    has_file_per_slice = len({image.file for image in selected.reference.images}) == 1
    if has_file_per_slice and any(series_uid not in readable_uids for _, series_uid in inventory.damaged):
        return replace(plan, concerns=(*plan.concerns, f"{message}, and may have held slices of the stack."))
    return replace(plan, notes=(*plan.notes, f"{message}; the stack is complete without them."))


def _list_series(study_index: _StudyIndex, statuses: ViewStatuses) -> tuple[SeriesDescription, ...]:
    descriptions = _describe_series(study_index, statuses)
    return tuple(sorted(descriptions, key=lambda series: (series.number is None, series.number or 0)))


def _describe_series(study_index: _StudyIndex, statuses: ViewStatuses) -> Iterator[SeriesDescription]:
    for stack, stack_reason in study_index.selection.reasons.items():
        for runs in group_by(stack.runs, lambda run: run.first.series):
            is_selected = stack is study_index.selection.selected
            is_used = is_selected and any(run in stack.slices for run in runs)
            reason = "replaced by a repeat of its slices" if is_selected and not is_used else stack_reason
            view_statuses = {statuses[run] for run in runs if run in statuses}
            # Slices that are parallel to the stack are a lower-ranked stack, not rejected long-axis views.
            if view_statuses and (len(stack.slices) == 1 or view_statuses != {NOT_PERPENDICULAR}):
                reason = min(view_statuses, key=lambda status: (status not in ACCEPTED, status))
                is_used = reason in ACCEPTED
            series, part = runs[0].first.series, Candidate(tuple(runs))
            image_count = sum(len(run.images) for run in runs)
            yield SeriesDescription(
                series.number, series.description, image_count, len(part.slices), part.frames, is_used, reason
            )
    for (series, reason), count in Counter(study_index.inventory.unusable).items():
        yield SeriesDescription(series.number, series.description, count, 0, 0, False, reason)
