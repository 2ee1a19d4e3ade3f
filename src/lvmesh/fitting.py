"""`fit`: meshes and measures from labels or contours that were edited by hand or made by another program."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.structures import LV, RV, list_short_axis_structures
from lvmesh.arrays import Bools, Floats, Labels, Voxels
from lvmesh.errors import InputError
from lvmesh.evidence.label_values import (
    add_placeholder_wall,
    is_labelled,
    standardise_labels,
)
from lvmesh.evidence.maps import Evidence
from lvmesh.evidence.papillary_labels import find_labelled_muscles
from lvmesh.evidence.right import build_label_evidence
from lvmesh.formatting import format_indices
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.stack import CAVITY
from lvmesh.inputs import AnyStudy, resolve_contours, resolve_study
from lvmesh.localisation.from_labels import initialise_from_labels
from lvmesh.localisation.series_options import SeriesOptions
from lvmesh.measurements.left_ventricle import build_frame_table
from lvmesh.measurements.phases import pin_named_phases
from lvmesh.measurements.volumes import count_label_volumes_ml
from lvmesh.model.file import Model, load_model
from lvmesh.options import Options
from lvmesh.outputs.file_names import LABELS, SLICER
from lvmesh.pipeline import Observation, run_pipeline
from lvmesh.readers import Study, read_labels
from lvmesh.readers.contours.signature import contains_contours
from lvmesh.readers.files import normalise_paths
from lvmesh.results import Result, Summary, load, read_summary
from lvmesh.results.edited_files import apply_label_edits, resolve_label_file
from lvmesh.results.requests import convert_settings_to_corrections
from lvmesh.results.scan import Scan
from lvmesh.storage.overwrite_protection import compute_sha256

MASK_GREYS = np.array([0, 255, 90, *[200] * 253], np.uint8)
"""The grey value that stands for each label value if there is no image."""
MAX_RIGHT_PHASE_SHIFT = 0.2
"""The fraction of the cycle by which the right ventricle's contoured ED or ES may differ from the left's."""


def fit(
    labels: str | PathLike[str] | Sequence[str | PathLike[str]] | Cine,
    *,
    image: AnyStudy | None = None,
    model: Path | str | Model | None = None,
    options: Options | None = None,
) -> Result:
    """Adapt the meshes to `labels`. Frames without labels are left out.

    `labels` is a label image, or the cvi42 XML, RTSTRUCT or SEG files of the DICOM study `image`.
    If `labels` is a result directory, or a label file in one, return that result with the edits as a
    correction.
    """
    options = options or Options()
    if options.convention != Options.convention:
        raise InputError(
            f"--convention {options.convention} does not apply to `fit`, which follows the labels."
        )
    paths = [] if isinstance(labels, Cine) else normalise_paths(labels)
    if len(paths) == 1 and (summary := _find_result_summary(paths[0])):
        return _correct_result(summary, paths[0], image, options)
    model = model if isinstance(model, Model) else load_model(model)
    if contains_contours(paths):
        return _fit_contours(paths, image, model, options)
    scan = None if image is None else resolve_study(image, options)
    supplied = _read_label_study(labels, scan, options)
    result = _fit_labels(supplied, scan, model, options)
    label_keys = {compute_sha256(path): result.labels_key for path in supplied.files if path.name == LABELS}
    return replace(result, label_files=label_keys, label_inputs=supplied.files)


def _find_result_summary(path: Path) -> Summary | None:
    """Return the result's summary if `path` is a result directory, or one of its label files."""
    if path.is_dir():
        return read_summary(path.parent if path.name == SLICER else path)
    if not path.name.startswith("labels"):
        return None
    return read_summary(path.parent.parent if path.parent.name == SLICER else path.parent)


def _correct_result(summary: Summary, path: Path, image: AnyStudy | None, options: Options) -> Result:
    result = load(summary.directory)
    summary = read_summary(summary.directory) or summary
    if options.spacing_mm not in (None, result.options.spacing_mm):
        raise InputError("The result was made with another spacing: segment the scan again with it.")
    if options.volumes == "valve-plane" and result.automatic.requested_volumes != "valve-plane":
        raise InputError("The result has short-axis volumes: segment the scan again with --volumes.")
    if options.papillary == "mass" and result.options.papillary != "mass":
        raise InputError(
            "The result counts the papillary muscles as cavity: run its command again with"
            " --papillary mass, which keeps the corrections."
        )
    if options.long_axis:
        raise InputError("Long-axis views cannot be added to a result: segment the scan with them.")
    if image is not None:
        reading = replace(
            options, series=options.series or result.options.series, spacing_mm=result.options.spacing_mm
        )
        result = _attach_image(result, summary, resolve_study(image, reading))
    files = summary.find_pending_edits() if path.is_dir() else [resolve_label_file(summary, path)]
    result = apply_label_edits(result, files, options)
    if options.phase and result.state.es_frame is None:
        frame = result.state.ed_frame
        options = (
            replace(options, ed_frame=frame) if options.phase == "ed" else replace(options, es_frame=frame)
        )
    changes = convert_settings_to_corrections(options, result.options)
    return result.correct(*changes) if changes else result


def _attach_image(result: Result, summary: Summary, study: Study) -> Result:
    """Return `result` with the whole image of `study`. A result directory stores only a crop, or no image."""
    stored, supplied = result.cine, study.cine
    # After a fit without an image, or in format 1, only the scan's grid is known.
    is_unknown = result.origin.features == "labels" and (
        "identity" not in result.study.provenance or result.study.provenance == result.origin.given_labels
    )
    if not (summary.matches_scan(study) or is_unknown) or stored.voxels.shape != supplied.voxels.shape:
        raise InputError("The image is not the scan that the result was made from: leave --image out.")
    study = replace(
        result.study,
        cine=replace(stored, voxels=supplied.voxels),
        files=study.files,
        dicom=study.dicom,
        provenance=result.study.provenance
        | {key: study.provenance[key] for key in ("format", "sha256", "identity")},
    )
    return replace(
        result, scan=replace(Scan.from_heart(study, result.heart), directory=result.scan.directory)
    )


def _read_label_study(
    labels: str | PathLike[str] | Sequence[str | PathLike[str]] | Cine, scan: Study | None, options: Options
) -> Study:
    if not isinstance(labels, Cine):
        return read_labels(labels, image=scan, spacing_mm=options.spacing_mm)
    values = labels.voxels.astype(np.uint8)
    if not np.array_equal(values, labels.voxels):
        raise InputError("Labels must be whole numbers from 0 to 255.")
    if scan and scan.cine.stack.shape != labels.stack.shape:
        raise InputError(
            f"The labels have shape {labels.stack.shape}, and the image {scan.cine.stack.shape}."
        )
    if scan and len(values) not in (1, len(scan.cine.voxels)):
        raise InputError(f"The labels have {len(values)} frames, and the image {len(scan.cine.voxels)}.")
    return Study.from_cine(replace(labels, voxels=values))


def _fit_labels(supplied: Study, scan: Study | None, model: Model, options: Options) -> Result:
    standard = standardise_labels(
        supplied.cine.voxels, cavity=options.cavity_label, myocardium=options.myocardium_label
    )
    study = scan or replace(supplied, cine=replace(supplied.cine, voxels=MASK_GREYS[standard]))
    if options.long_axis and scan is None:
        study = study.replace_views(
            (), ["The long-axis views are not used: they need the short-axis image too."]
        )
    cine = study.cine
    if len(standard) < len(cine.voxels):
        standard = _pad_to_frames(standard, len(cine.voxels), options)
    options.check_against(*standard.shape[:2])
    frames = _list_labelled_frames(standard, options)
    labels, muscles = _select_frames(standard, frames), None
    if (masks := find_labelled_muscles(labels, cine.stack)) is not None:
        muscles = _build_muscles(cine, frames, masks)
        labels[masks] = CAVITY
    maps = {
        structure.name: evidence
        for structure in list_short_axis_structures()
        if structure is not LV
        and (evidence := build_label_evidence(labels, cine.stack, structure.regions[0].value))
    }
    observation = _observe_labels(
        cine,
        frames,
        add_placeholder_wall(labels, cine.stack),
        count_label_volumes_ml(labels, cine.stack),
        maps,
        options,
        has_image=scan is not None,
    )
    return run_pipeline(
        study,
        replace(observation, label_provenance=supplied.provenance, labelled_muscles=muscles),
        model,
        options,
    )


def _fit_contours(paths: Sequence[Path], image: AnyStudy | None, model: Model, options: Options) -> Result:
    from lvmesh.evidence.contours import build_contour_evidence
    from lvmesh.readers.contours.reader import place_contours

    if options.cavity_label is not None or options.myocardium_label is not None:
        raise InputError(
            "--cavity-label and --myocardium-label are for label images. Contours take --structure."
        )
    files, study = resolve_contours(paths, image, options)
    options.check_against(*study.cine.voxels.shape[:2])
    contours = place_contours(files, study, options, max_phase_shift=MAX_RIGHT_PHASE_SHIFT)
    masks, labels = contours.draw_muscles(), contours.draw_labels()
    is_outlined = masks.any(axis=(1, 2, 3))
    if "SEG" in files.format and (in_wall := find_labelled_muscles(labels, contours.stack)) is not None:
        contours, masks, is_outlined[:] = contours.add_to_cavity(in_wall), masks | in_wall, True
        labels[in_wall] = CAVITY
    outlined_frames = np.array(contours.frames)[is_outlined].tolist()
    muscles = _build_muscles(study.cine, outlined_frames, masks[is_outlined]) if outlined_frames else None
    if len(_list_labelled_frames(labels, options)) < len(labels):
        raise InputError("A frame has no contours left after the exclusions.")
    labels = add_placeholder_wall(labels, study.cine.stack)
    maps, has_right = build_contour_evidence(contours, labels), contours.volumes_ml[2] > 0
    notes = [*study.provenance["notes"], *contours.notes]
    if has_right.any() and RV.name not in maps:
        missing = format_indices("frame", np.array(contours.frames)[~has_right])
        notes.append(
            f"The right ventricle is not measured: its contours are missing or partial in {missing}."
        )
    cine = replace(study.cine, concerns=(*study.cine.concerns, *contours.concerns))
    study = replace(study, cine=cine, provenance=study.provenance | {"notes": notes})
    observation = _observe_labels(cine, contours.frames, labels, contours.volumes_ml[:2], maps, options)
    provenance = {"format": files.format, "sha256": files.sha256}
    observation = replace(observation, label_provenance=provenance, labelled_muscles=muscles)
    return replace(run_pipeline(study, observation, model, options), label_inputs=files.paths)


def _build_muscles(cine: Cine, frames: Sequence[int], masks: Bools) -> PapillaryMuscles:
    """Return the muscles with (frame, slice, y, x) `masks`, which cover all slices of the cine `frames`."""
    planes = [(frame, index) for frame in frames for index in range(masks.shape[1])]
    return PapillaryMuscles.from_planes(cine.voxels.shape[:2], planes, np.concatenate(masks))


def _observe_labels(
    cine: Cine,
    frames: list[int],
    labels: Labels,
    volumes_ml: Floats,
    maps: dict[str, Evidence],
    options: Options,
    *,
    has_image: bool = True,
) -> Observation:
    """Return the observation of the standard `labels` of `frames`, which have a real or a placeholder wall.

    `volumes_ml` is (2, frame), the cavity and the real wall. `maps` take precedence over `labels`.
    """
    series_options = SeriesOptions.from_cine(cine, pin_named_phases(options, cine), exact=True)
    is_series = series_options.series and len(frames) == len(cine.voxels)
    series_options, has_wall = replace(series_options, series=is_series), volumes_ml[1] > 0
    image = _select_frames(cine.voxels, frames) if has_image else None
    return Observation(
        "labels",
        series_options,
        initialise_from_labels(labels, cine.stack, series_options, image=image, evidence=maps.get(LV.name)),
        {name: evidence for name, evidence in maps.items() if name != LV.name},
        frames,
        has_image=has_image,
        epicardium_mask=None if has_wall.all() else has_wall,
        label_frames=build_frame_table(cine, frames, np.where(volumes_ml > 0, volumes_ml, np.nan)),
    )


def _select_frames(voxels: Voxels, frames: list[int]) -> Voxels:
    """Return the ascending `frames` of `voxels`, without a copy if they are all."""
    return voxels if len(frames) == len(voxels) else voxels[frames]


def _pad_to_frames(labels: Labels, frames: int, options: Options) -> Labels:
    frame = options.es_frame if options.ed_frame is None else options.ed_frame
    if frame is None or not 0 <= frame < frames:
        raise InputError(
            f"The labels have one frame and the image has {frames}: name it with --ed-frame or --es-frame."
        )
    return np.pad(labels, [(frame, frames - frame - 1), (0, 0), (0, 0), (0, 0)])


def _list_labelled_frames(labels: Labels, options: Options) -> list[int]:
    included = (np.delete(volume, list(options.exclude_slices), axis=0) for volume in labels)
    frames = [frame for frame, volume in enumerate(included) if is_labelled(frame, volume)]
    if not frames:
        raise InputError("No labels are left after the exclusions.")
    return frames
