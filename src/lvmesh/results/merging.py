"""Merging a result with the one that its output directory holds, so that no correction is lost."""

import logging
from dataclasses import fields, replace
from typing import NoReturn

import numpy as np

from lvmesh.errors import InputError, OutputError, StaleError
from lvmesh.measurements.phases import select_heart_phases
from lvmesh.options import Options
from lvmesh.outputs.file_names import FORMAT
from lvmesh.results.automatic import AutomaticSegmentation
from lvmesh.results.base import BaseResult
from lvmesh.results.corrections import METADATA_CORRECTIONS, ExcludedSlices, IncludedSlices, PinnedFrame
from lvmesh.results.loading import read_result
from lvmesh.results.requests import (
    SCALAR_SETTINGS,
    SUBJECT_SETTINGS,
    convert_settings_to_corrections,
    select_changed_settings,
)
from lvmesh.results.scan import Scan
from lvmesh.results.serialization import compute_digest, get_archive
from lvmesh.results.view_replacement import merge_views
from lvmesh.storage.summary import Summary

VOLUME_TOLERANCE_ML = 0.01
LENGTH_TOLERANCE_MM = 0.01
SETTING_CORRECTIONS = (*METADATA_CORRECTIONS, PinnedFrame, ExcludedSlices, IncludedSlices)
"""Corrections that do not depend on the contours, and so apply to any segmentation of the scan."""
_INPUT_OPTIONS = ("series", "spacing_mm", "cavity_label", "myocardium_label")
"""Options that only decode the input, whose images and spacing are compared directly."""
_log = logging.getLogger("lvmesh")


def merge_with_stored[R: BaseResult](result: R, previous: Summary) -> R:
    """Return `result` with the corrections stored in `previous`. Raises if they cannot be kept."""
    step_ids = {step.id for step in result.steps}
    unknown_step_ids = set(previous.document["steps"]) - step_ids - result.undone_step_ids
    if result.scan.directory == previous.directory.resolve():
        if (
            unknown_step_ids
            or step_ids & set(previous.document["undone_steps"])
            or _has_other_segmentation(result, previous)
        ):
            raise StaleError(f"{previous.directory} has changed since this result was loaded: load it again.")
        return result
    is_fitted = previous.document["settings"]["features"] == "labels" and result.origin.features != "labels"
    if not unknown_step_ids and not is_fitted:
        return result
    if not previous.matches_scan(result.study):
        _raise_conflict(previous, "a corrected result of other images")
    if result.steps or result.undone_step_ids:
        _raise_conflict(previous, "corrections that this result lacks")
    return _merge_rerun(result, read_result(previous, type(result)), previous)


def _has_other_segmentation(result: BaseResult, previous: Summary) -> bool:
    """Whether the automatic segmentation stored in `previous` is no longer that of `result`."""
    digest = get_archive(result.automatic).digest
    if previous.document["format"] == FORMAT and previous.document["stored"]["automatic"] == digest:
        return False
    # Another version can have encoded the same segmentation differently.
    return get_archive(read_result(previous, BaseResult).automatic).digest != digest


def _merge_rerun[R: BaseResult](new: R, old: R, previous: Summary) -> R:
    """Combine the corrections of `old` with `new`, a new segmentation of the same images."""
    if not np.allclose(_list_lengths_mm(new), _list_lengths_mm(old), atol=LENGTH_TOLERANCE_MM):
        _raise_conflict(previous, "a corrected result with another spacing")
    is_signed = old.state.sign_off is not None and old.state.sign_off.decision is not None
    was_signed_off = is_signed or old.state.acceptance_lapsed
    is_reviewed = was_signed_off or not all(isinstance(item, SETTING_CORRECTIONS) for item in old.corrections)
    has_same_surfaces = (
        len({compute_digest(item.heart, item.long_axis) for item in (new.automatic, old.automatic)}) == 1
    )
    if new.origin.features == "labels" and is_reviewed and not has_same_surfaces:
        _raise_conflict(previous, "corrections or a sign-off that were made on other contours")
    is_fitted = old.origin.features == "labels" and new.origin.features != "labels"
    requested, previous_options = new.origin.options, old.origin.options
    # Another version could replay the corrections to other numbers.
    is_reproducible = has_same_surfaces and new.origin.version == old.origin.version
    try:
        if is_fitted or (is_reviewed and not is_reproducible):
            if option := _find_inapplicable_option(new, old):
                _raise_conflict(previous, f"corrected or signed-off contours that were made with {option}")
            merged_result = _keep_previous_surfaces(new, old, previous.directory.name)
        else:
            merged_result = new.from_automatic(new.scan, _inherit_settings(new, previous_options), old.steps)
        # A setting that changed since the previous run takes precedence over a correction.
        changed = convert_settings_to_corrections(
            select_changed_settings(requested, previous_options), merged_result.options
        )
        merged_result = merged_result.correct(*changed) if changed else merged_result
    except InputError as error:
        _raise_conflict(
            previous, f"a correction that does not fit these settings ({str(error).removesuffix('.')})"
        )
    if is_signed and not _has_equal_volumes(merged_result, old):
        _raise_conflict(previous, "a signed-off result, whose volumes these settings would change")
    for name in SCALAR_SETTINGS:
        if getattr(requested, name) is None and (value := getattr(previous_options, name)) is not None:
            message = "%s keeps %s=%s of the previous run, since it has corrections or a sign-off."
            _log.warning(message, previous.directory.name, name, str(value).removesuffix(".0"))
    return replace(merged_result, label_files=new.label_files, label_inputs=new.label_inputs)


def _list_lengths_mm(result: BaseResult) -> list[float]:
    """Return the pixel sizes and slice positions on which the result's corrections depend."""
    if result.has_stack:
        return [*result.cine.stack.pixel_mm, *result.cine.stack.slice_mm]
    return sorted(length_mm for view in result.study.long_axis for length_mm in view.pixel_mm)


def _find_inapplicable_option(new: BaseResult, old: BaseResult) -> str | None:
    """Describe the first changed option that only a new segmentation could apply, with both values."""
    requested, previous = new.origin.options, old.origin.options
    for name in (field.name for field in fields(Options)):
        value, previous_value = getattr(requested, name), getattr(previous, name)
        # Additional exclusions are applied as corrections; a slice that was never segmented cannot return.
        is_applied = (
            set(previous_value) <= set(value) if name == "exclude_slices" else value == previous_value
        )
        if name == "volumes":
            is_applied |= new.state.volume_method == old.state.volume_method
        # An earlier version's contours are kept whatever the new model, and so whatever its convention.
        is_applied |= name == "convention" and new.origin.version != old.origin.version
        if not is_applied and name not in (*SCALAR_SETTINGS, *_INPUT_OPTIONS, "papillary"):
            return f"{name}={previous_value}, not {value}"
    return None


def _keep_previous_surfaces[R: BaseResult](new: R, old: R, directory_name: str) -> R:
    """Keep the reviewed contours of `old`, with the scan, `papillary` and `SUBJECT_SETTINGS` of `new`."""
    study, long_axis = merge_views(new, old, directory_name)
    papillary = new.options.papillary
    origin = replace(old.origin, options=replace(old.origin.options, papillary=papillary))
    automatic, options = replace(old.automatic, origin=origin), replace(old.options, papillary=papillary)
    for name in SUBJECT_SETTINGS:
        value = getattr(new.origin.options, name)
        is_corrected = any(getattr(correction, name, None) is not None for correction in old.corrections)
        if value not in (None, getattr(old.origin.options, name)):
            origin = replace(automatic.origin, options=replace(automatic.origin.options, **{name: value}))
            automatic = replace(automatic, origin=origin)
            options = options if is_corrected else replace(options, **{name: value})
    state = replace(old.state, options=options)
    if long_axis:
        automatic = replace(automatic, long_axis=long_axis, requested_volumes="short-axis")
        state = replace(state, long_axis=long_axis)
    return type(new)(Scan.from_heart(study, old.heart), automatic, state, old.steps)


def _inherit_settings(result: BaseResult, previous_options: Options) -> AutomaticSegmentation:
    """Take the `SCALAR_SETTINGS` that `result` lacks from `previous_options`."""
    automatic, options = result.automatic, result.origin.options
    inherited = {
        name: getattr(previous_options, name) for name in SCALAR_SETTINGS if getattr(options, name) is None
    }
    if (merged := replace(options, **inherited)) == options:
        return automatic
    if result.has_stack:
        phases = select_heart_phases(automatic.heart, automatic.frame_numbers, result.cine, merged)
        automatic = replace(automatic, phases=dict(phases))
    return replace(automatic, origin=replace(automatic.origin, options=merged))


def _has_equal_volumes(first: BaseResult, second: BaseResult) -> bool:
    return all(
        abs((getattr(first.measurements, name) or 0) - (getattr(second.measurements, name) or 0))
        < VOLUME_TOLERANCE_ML
        for name in ("edv_ml", "esv_ml", "mass_g")
    )


def _raise_conflict(previous: Summary, description: str) -> NoReturn:
    raise OutputError(
        f"{previous.directory} holds {description}. Use another directory, or --overwrite to discard that."
    )
