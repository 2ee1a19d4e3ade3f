"""The warnings in results of formats 1 and 2, which stored no evidence to derive them from."""

from collections.abc import Iterator
from dataclasses import replace

from lvmesh.formatting import format_number
from lvmesh.measurements.findings import QualityFinding
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.quality.context import ChamberContext, CheckContext


def check_recorded_findings(context: CheckContext) -> Iterator[QualityFinding]:
    for item in context.chambers:
        for finding in context.recorded_findings:
            if finding.structure == item.name and not _is_resolved(context, item, finding):
                yield _drop_outdated_answers(item, finding)


def _drop_outdated_answers(item: ChamberContext, finding: QualityFinding) -> QualityFinding:
    """Remove the EFs once a correction has changed EF, and the answers once it has moved the basal slice."""
    if not finding.answers:
        return finding
    current = finding.answers[0]
    phase = next((phase for phase in item.phases if phase.frame == (finding.frame or 0)), None)
    has_same_base = phase and item.list_cavity_slices(phase.mesh_frame)[:1].tolist() == [current.slice]
    volumes_ml = item.get_counted_volumes_ml()
    if has_same_base and (
        current.ef_percent is None
        or format_number(current.ef_percent)
        == format_number(compute_ejection_fraction_percent(volumes_ml[0], volumes_ml[-1]))
    ):
        return finding
    answers = tuple(replace(answer, ef_percent=None) for answer in finding.answers if has_same_base)
    return replace(finding, text=f"The base was uncertain at slice {finding.slice}.", answers=answers)


def _is_resolved(context: CheckContext, item: ChamberContext, finding: QualityFinding) -> bool:
    """Whether a correction has dealt with `finding`, or another check now derives it."""
    if finding.code == "slice_out_of_phase":
        return finding.slice is not None and bool(context.is_excluded[finding.slice])
    if finding.kind == "labels":
        return finding.frame is not None and bool(item.is_edited[finding.frame].any())
    if finding.kind != "base":
        return False
    if finding.answers and item.base_choices:
        return True
    # After a frame was pinned, the finding's own frame may be neither ED nor ES.
    phases = [phase for phase in item.phases if phase.frame == finding.frame] or item.phases
    is_edited = (
        finding.frame is not None
        and finding.slice is not None
        and item.is_edited[finding.frame, finding.slice]
    )
    return bool(is_edited) or all(phase.phase in item.chosen_bases for phase in phases)
