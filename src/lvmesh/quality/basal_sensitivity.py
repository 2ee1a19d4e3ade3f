"""How the volumes change under the other plausible basal slices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lvmesh.anatomy.structures import LV
from lvmesh.arrays import Bools
from lvmesh.formatting import format_number
from lvmesh.measurements.findings import BaseAnswer, QualityFinding
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.quality.context import ChamberContext, CheckContext, PhaseFrame

MIN_PLAUSIBLE_PROBABILITY = 0.08
"""Less probable choices neither enter `ef_range_percent` nor are offered as answers."""
MAX_ALTERNATIVE_PROBABILITY = 0.35
"""Of all other basal slices together."""
MAX_EF_CHANGE_POINTS, MAX_VOLUME_CHANGE_OF_EDV = 3.0, 0.08
"""An alternative is material if it changes EF, or a volume, by more than this."""


def list_basal_efs(context: CheckContext, item: ChamberContext) -> list[tuple[float, float]]:
    """Return the (EF, probability) of each pair of basal slices. A phase that is decided keeps its volume."""
    choices = item.base_choices
    if choices is None or not len(item.phases) == len(choices.cavity_mm2) == 2:
        return []
    ed_volumes_ml, es_volumes_ml = (
        {
            first: _compute_volume_ml(item, phase, first)
            if _is_open(context, item, phase, first)
            else volume_ml
            for first in set(firsts)
        }
        for phase, firsts, volume_ml in zip(
            item.phases, zip(*choices.slices, strict=True), item.get_counted_volumes_ml(), strict=True
        )
    )
    return [
        (compute_ejection_fraction_percent(ed_volumes_ml[ed], es_volumes_ml[es]), probability)
        for (ed, es), probability in zip(choices.slices, choices.probabilities.tolist(), strict=True)
        if ed_volumes_ml[ed] > 0
    ]


def compute_ef_range_percent(context: CheckContext, item: ChamberContext) -> tuple[float, float] | None:
    """Return the lowest and highest EF over the plausible pairs of basal slices."""
    if not (basal_efs := list_basal_efs(context, item)):
        return None
    values = [ef_percent for ef_percent, probability in basal_efs if probability >= MIN_PLAUSIBLE_PROBABILITY]
    values.append(compute_ejection_fraction_percent(*item.get_counted_volumes_ml()))
    return min(values), max(values)


def has_short_axis_ef(context: CheckContext, item: ChamberContext) -> bool:
    return len(item.phases) == 2 and not context.is_valve_bounded(item)


def check_basal_slice(context: CheckContext) -> Iterator[QualityFinding]:
    """Report a probable alternative where no expected error can decide, as in a single frame."""
    # A question that an earlier version asked stays open at any plausible probability.
    recorded = {
        (finding.structure, finding.frame) for finding in context.recorded_findings if finding.answers
    }
    for item in context.chambers:
        if item.evidence.error_model and has_short_axis_ef(context, item):
            continue
        for finding in generate_basal_questions(context, item):
            if (finding.value or 0) >= MAX_ALTERNATIVE_PROBABILITY:
                yield replace(finding, limit=MAX_ALTERNATIVE_PROBABILITY)
            elif (item.name, finding.frame) in recorded:
                yield finding


def generate_basal_questions(context: CheckContext, item: ChamberContext) -> Iterator[QualityFinding]:
    """For each phase, yield the most probable other basal slice if it is plausible and material.

    The `value` of each finding is the total probability of the other slices.
    """
    if (choices := item.base_choices) is None:
        return
    for column, phase in enumerate(item.phases[: len(choices.cavity_mm2)]):
        totals = np.bincount([slices[column] for slices in choices.slices], choices.probabilities)
        probabilities = {
            first: probability
            for first, probability in enumerate(totals.tolist())
            if first != _get_basal_slice(item, phase) and _is_open(context, item, phase, first)
        }
        if (total := sum(probabilities.values())) >= MIN_PLAUSIBLE_PROBABILITY:
            other = max(probabilities, key=probabilities.__getitem__)
            yield from _create_alternative_finding(item, phase, other, total)


def _create_alternative_finding(
    item: ChamberContext, phase: PhaseFrame, other: int, probability: float
) -> Iterator[QualityFinding]:
    column, current = item.phases.index(phase), _get_basal_slice(item, phase)
    current_ml, other_ml = item.get_counted_volumes_ml(), item.get_counted_volumes_ml()
    other_ml[column] = _compute_volume_ml(item, phase, other)
    is_material = abs(other_ml[column] - current_ml[column]) > MAX_VOLUME_CHANGE_OF_EDV * current_ml[0]
    current_ef = other_ef = None
    is_left = item.name == LV.name
    quantity, unit, values = "the volume", "mL", (current_ml[0], other_ml[0])
    if len(item.phases) == 2:
        current_ef, other_ef = (
            compute_ejection_fraction_percent(*current_ml),
            compute_ejection_fraction_percent(*other_ml),
        )
        is_material |= abs(other_ef - current_ef) > MAX_EF_CHANGE_POINTS
        quantity, unit, values = "EF" if is_left else "RV EF", "%", (current_ef, other_ef)
    if not is_material:
        return
    first, *_, last = np.flatnonzero(_select_disputed_slices(item, phase, other)).repeat(2).tolist()
    subject, verb, pronoun = (
        (f"Slice {first}", "It is", "it")
        if first == last
        else (f"Slices {first} to {last}", "They are", "them")
    )
    z_mm = item.chamber.placement.slice_z_mm
    if z_mm[current] < z_mm[other]:
        dispute = f"may be atrium or outflow tract. {verb} counted; without {pronoun}"
    else:
        dispute = f"may be ventricle. {verb} left out; with {pronoun}"
    option = f"{'' if is_left else f'--ventricle {item.chamber.structure.side} '}--{phase.phase}-base"
    effect = f"{quantity} is {format_number(values[1])} {unit}, not {format_number(values[0])} {unit}"
    yield QualityFinding(
        "basal_slice_uncertain", item.name, "base",
        f"{subject}{item.describe_phase(phase)} {dispute} {effect}.",
        f"Choose the first slice: `lvmesh correct` with {option} {current} (as now) or {other}.",
        slice=min(current, other, key=z_mm.__getitem__), frame=phase.frame,
        value=probability, limit=MIN_PLAUSIBLE_PROBABILITY,
        answers=(BaseAnswer(current, current_ef), BaseAnswer(other, other_ef)),
    )  # fmt: skip


def _get_basal_slice(item: ChamberContext, phase: PhaseFrame) -> int:
    order = item.chamber.placement.order
    return int(order[item.chamber.has_cavity[phase.mesh_frame, order].argmax()])


def _select_disputed_slices(item: ChamberContext, phase: PhaseFrame, other: int) -> Bools:
    """(slice,) the slices that only one of the current basal slice and `other` would count."""
    z_mm = item.chamber.placement.slice_z_mm
    return np.asarray((z_mm >= z_mm[_get_basal_slice(item, phase)]) != (z_mm >= z_mm[other]))


def _is_open(context: CheckContext, item: ChamberContext, phase: PhaseFrame, first: int) -> bool:
    """Whether `first` can still be the basal slice: no choice, edit, exclusion or valve has ruled it out."""
    if phase.phase in item.chosen_bases or context.is_valve_bounded(item):
        return False
    is_disputed = _select_disputed_slices(item, phase, first)
    is_involved = is_disputed if is_disputed.any() else np.arange(len(is_disputed)) == first
    return not (context.is_ignored[first] or item.is_edited[phase.frame, is_involved].any())


def _compute_volume_ml(item: ChamberContext, phase: PhaseFrame, first: int) -> float:
    """Return the cavity's volume if slice `first` is the basal one and counts in full."""
    assert item.base_choices
    placement, coverage = item.chamber.placement, item.chamber.coverage[phase.mesh_frame]
    z_mm = placement.slice_z_mm
    areas_mm2 = np.where(
        z_mm < item.chamber.mesh.extent_mm[phase.mesh_frame, 0],
        item.base_choices.cavity_mm2[item.phases.index(phase)],
        item.counted_mm2[phase.mesh_frame] / np.where(coverage > 0, coverage, 1),
    )
    return float((areas_mm2 * (z_mm >= z_mm[first])) @ placement.stack.slab_mm / 1000)
