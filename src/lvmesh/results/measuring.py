"""Derivation of a result's motion, measurements and findings from its corrected state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lvmesh.anatomy.chamber import find_nearest_frames
from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.structures import LV, RV
from lvmesh.geometry.cine import Cine
from lvmesh.measurements.chambers import measure_chamber
from lvmesh.measurements.left_ventricle import estimate_cycle_length_ms, measure_left_ventricle
from lvmesh.measurements.long_axis import add_view_measures
from lvmesh.measurements.measurements import ChamberMeasures, Measurements
from lvmesh.measurements.papillary import add_papillary_measures
from lvmesh.measurements.strain import Strain
from lvmesh.measurements.valve_plane import ValvePlaneMeasures, measure_valve_plane
from lvmesh.quality.checks import attach_findings, run_checks
from lvmesh.quality.ef_uncertainty import measure_ef_uncertainty
from lvmesh.readers import LongAxisStudy, Study
from lvmesh.results.automatic import AutomaticSegmentation
from lvmesh.results.check_context import build_check_context
from lvmesh.results.corrections import Correction
from lvmesh.results.state import CorrectedState
from lvmesh.tracking.values import Motion

LAPSED_ACCEPTANCE_NOTE = "The result was changed after it had been accepted. Check it, and accept it again."


def compute_motion(automatic: AutomaticSegmentation, state: CorrectedState) -> Motion | None:
    if automatic.tracks is None or state.frame_numbers != automatic.frame_numbers:
        return None
    if not state.heart.left.has_epicardium.all():
        return None
    from lvmesh.tracking.motion import estimate_wall_motion

    slices = np.arange(state.heart.placement.stack.shape[0])
    excluded = np.isin(slices, state.options.exclude_slices)
    return estimate_wall_motion(state.heart.left, automatic.tracks, state.long_axis, state.ed_frame, excluded)


def compute_measurements(
    study: Study,
    automatic: AutomaticSegmentation,
    state: CorrectedState,
    motion: Motion | None,
    muscles: PapillaryMuscles | None,
    corrections: Sequence[Correction],
) -> Measurements:
    if isinstance(study, LongAxisStudy):
        return _measure_views(study, state)
    cine, cyclic, options = study.cine, automatic.origin.cyclic, state.options
    in_mass = muscles if options.papillary == "mass" else None
    counted = in_mass.count_as_mass(state.heart.left, state.frame_numbers) if in_mass else state.heart.left
    measurements = measure_left_ventricle(
        counted, cine, state.frame_numbers, options, cyclic=cyclic, phases=state.get_phases()
    )
    chambers = _measure_other_chambers(state, measurements, len(cine.voxels))
    strain = _compute_strain(cine, state, motion, cyclic) if motion else None
    measurements = replace(
        measurements,
        label_frames=state.label_frames,
        notes=(
            *study.provenance.get("notes", ()),
            *measurements.notes,
            *_explain_unused_views(study, state),
            *_explain_overruled_valves(state, len(cine.voxels)),
            *_list_notes(state),
            *_explain_missing_strain(strain, state),
        ),
        volume_method=state.volume_method,
        valve_plane=_measure_valve_plane(state, in_mass, len(cine.voxels)),
        short_axis_ef_percent=automatic.short_axis_ef_percent
        if state.volume_method == "valve-plane"
        else None,
        strain=strain,
    )
    measurements = add_papillary_measures(
        measurements, state.heart.left, state.frame_numbers, muscles, is_mass=bool(in_mass)
    )
    measurements = _update_sections(measurements, chambers)
    if state.long_axis:
        measurements = add_view_measures(measurements, state.long_axis, options)
    context = build_check_context(cine, automatic, state, measurements, motion, corrections, counted)
    uncertainty = {item.name: measure_ef_uncertainty(context, item) for item in context.chambers}
    measurements = _update_sections(
        replace(measurements, **uncertainty[LV.name]),
        {
            name: replace(getattr(measurements, name, item), **uncertainty[name])
            for name, item in chambers.items()
        },
    )
    measurements = attach_findings(measurements, run_checks(replace(context, measurements=measurements)))
    return attach_sign_off(measurements, state)


def _measure_other_chambers(
    state: CorrectedState, left: Measurements, frame_count: int
) -> dict[str, ChamberMeasures]:
    area_m2, chambers = left.indexed.body_surface_m2 if left.indexed else None, {}
    for chamber in state.heart.others:
        # A single frame is ED, ES or neither, as it is for the left ventricle.
        ed, es = (
            (left.ed_frame, left.es_frame) if state.es_frame is None else state.get_phases(chamber.structure)
        )
        chambers[chamber.structure.name] = measure_chamber(
            chamber, state.frame_numbers, frame_count, ed, es, area_m2
        )
    return chambers


def _measure_valve_plane(
    state: CorrectedState, muscles_in_mass: PapillaryMuscles | None, frame_count: int
) -> ValvePlaneMeasures | None:
    """Return None if no valve bounds the left ventricle, or if only one frame has labels."""
    if state.es_frame is None or (bounded := state.bound_by_valves(frame_count)) is None:
        return None
    if muscles_in_mass:
        bounded = Heart(muscles_in_mass.count_as_mass(bounded.left, range(frame_count)), *bounded.others)
    return measure_valve_plane(bounded, state.phases)


def _measure_views(study: LongAxisStudy, state: CorrectedState) -> Measurements:
    from lvmesh.measurements.long_axis import measure_views_alone
    from lvmesh.quality.long_axis import find_view_findings

    assert state.long_axis
    height_cm, weight_kg = (
        state.options.height_cm or study.height_cm,
        state.options.weight_kg or study.weight_kg,
    )
    measurements = measure_views_alone(
        state.long_axis, replace(state.options, height_cm=height_cm, weight_kg=weight_kg)
    )
    measurements = replace(measurements, notes=(*study.provenance["notes"], *measurements.notes))
    findings = list(find_view_findings(state.long_axis, has_stack=False))
    return attach_sign_off(attach_findings(measurements, findings), state)


def _update_sections(measurements: Measurements, sections: Mapping[str, Any]) -> Measurements:
    """A structure's measures are published under the field of `Measurements` that has its name, if any."""
    return replace(
        measurements, **{name: item for name, item in sections.items() if hasattr(measurements, name)}
    )


def attach_sign_off(measurements: Measurements, state: CorrectedState) -> Measurements:
    notes = [note for note in measurements.notes if note != LAPSED_ACCEPTANCE_NOTE]
    if state.acceptance_lapsed:
        notes.append(LAPSED_ACCEPTANCE_NOTE)
    return replace(measurements, sign_off=state.sign_off, notes=tuple(notes))


def _explain_unused_views(study: Study, state: CorrectedState) -> Iterator[str]:
    if state.long_axis is None and study.long_axis:
        reason = (
            "--no-long-axis was given" if state.options.no_long_axis else "lvmesh 0.3 did not follow them"
        )
        yield f"The long-axis views are not used: {reason}."


def _explain_overruled_valves(state: CorrectedState, frame_count: int) -> Iterator[str]:
    """A valve that contradicts a chosen base is no finding, but it still gives no `valve_plane` values."""
    if not (state.long_axis and state.ends and state.volume_method == "short-axis"):
        return
    from lvmesh.tracking.valve import find_valve_fault

    for chamber in state.heart.select_frames(
        find_nearest_frames(range(frame_count), state.frame_numbers)
    ).chambers:
        fault = find_valve_fault(state.long_axis, chamber)
        if fault and fault.frame is not None and state.get_chosen_bases(chamber.structure):
            yield f"{fault.text} The {chamber.structure.title} therefore has no valve-plane volumes."


def _list_notes(state: CorrectedState) -> Iterator[str]:
    if excluded := sorted(set(state.options.exclude_slices)):
        yield f"Slices excluded on request: {', '.join(map(str, excluded))}."
    if state.es_frame is None or not (state.edited_frames or state.ends):
        return
    frames_by_volume = [
        state.frame_numbers[index] for index in state.heart.left.region_volumes_ml[0].argsort(kind="stable")
    ]
    for name, frame, extreme, pin, comparison in (
        ("ED", state.ed_frame, frames_by_volume[-1], state.options.ed_frame, "larger"),
        ("ES", state.es_frame, frames_by_volume[0], state.options.es_frame, "smaller"),
    ):
        if pin is None and frame != extreme:
            yield f"{name} stays at frame {frame} after correction, though frame {extreme} is {comparison}."


def _explain_missing_strain(strain: Strain | None, state: CorrectedState) -> Iterator[str]:
    """Yield notes on values that the slices do not show. A value that is withheld has a finding."""
    if strain is None:
        return
    if numbers := [item.number for item in (strain.segments or ())[:-1] if item.circumferential is None]:
        yield (
            f"Short-axis strain is left out in segments {', '.join(map(str, numbers))}: too little of their"
            " wall stays in the slices, and out of the outflow tract, throughout the beat."
        )
    if strain.twist_deg is None and state.heart.placement.sides_known:
        yield "Twist is left out: the tracked slices are too few, or too close together."
    if strain.right_circumferential_percent is None and state.heart.right:
        yield "The right ventricle's circumferential strain is left out: too few slices show it at ED and ES."


def _compute_strain(cine: Cine, state: CorrectedState, motion: Motion, cyclic: bool) -> Strain:
    from lvmesh.measurements.strain_measures import measure_strain

    cycle_ms = estimate_cycle_length_ms(cine, cyclic) if cyclic else None
    right_frames = state.get_frame("ed", RV), state.get_frame("es", RV)
    return measure_strain(
        state.heart, motion, state.long_axis, state.get_frame("es"), cine.times_ms, cycle_ms, right_frames
    )
