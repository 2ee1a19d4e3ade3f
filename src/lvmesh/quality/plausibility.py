"""Checks that the measures are physiologically possible, whatever produced them."""

from collections.abc import Iterator

import numpy as np

from lvmesh.anatomy.structures import LV, RV
from lvmesh.formatting import format_number
from lvmesh.measurements.findings import QualityFinding
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.quality.context import CheckContext

EF_RANGE_PERCENT = (4.0, 92.0)
WALL_VOLUME_RATIO_RANGE = (0.7, 1.55)
"""ES over ED. The trabeculae merge with the wall at ES, so ACDC's labels reach 1.4."""
MAX_STROKE_DIFFERENCE, MIN_STROKE_DIFFERENCE_OF_EDV = 0.5, 0.2
"""Fractions of the larger stroke volume, and of the larger EDV. The second spares weak hearts, whose small
stroke volumes are differences of large, uncertain volumes."""

PHASE_REMEDY = "Check the frames chosen as ED and ES, and the first and last slice in both."


def check_ejection_fraction(context: CheckContext) -> Iterator[QualityFinding]:
    for item in context.chambers:
        if len(item.phases) < 2:
            continue
        ed, es = item.phases
        edv_ml, esv_ml = item.get_counted_volumes_ml()
        ef_percent = compute_ejection_fraction_percent(edv_ml, esv_ml) if edv_ml else 0.0
        if (limit := float(np.clip(ef_percent, *EF_RANGE_PERCENT))) != ef_percent:
            yield QualityFinding(
                "ef_implausible", item.name, "measures",
                f"The {item.title}'s EF of {format_number(ef_percent)} % between frames {ed.frame} and"
                f" {es.frame} is implausible.",
                PHASE_REMEDY, frame=es.frame, value=ef_percent, limit=limit, unit="%",
            )  # fmt: skip


def check_wall_conservation(context: CheckContext) -> Iterator[QualityFinding]:
    """Muscle is incompressible."""
    if len(context.left.phases) < 2:
        return
    ed, es = (phase.frame for phase in context.left.phases)
    ed_ml, es_ml = (context.measurements.frames[frame].myocardium_ml for frame in (ed, es))
    if (
        ed_ml
        and es_ml
        and (limit := float(np.clip(es_ml / ed_ml, *WALL_VOLUME_RATIO_RANGE))) != es_ml / ed_ml
    ):
        yield QualityFinding(
            "wall_not_conserved", LV.name, "measures",
            f"The wall's volume goes from {format_number(ed_ml)} mL in frame {ed} to"
            f" {format_number(es_ml)} mL"
            f" in frame {es}.",
            PHASE_REMEDY, frame=es, value=es_ml / ed_ml, limit=limit,
        )  # fmt: skip


def check_stroke_volumes(context: CheckContext) -> Iterator[QualityFinding]:
    """Without a shunt or regurgitation, the ventricles eject equal volumes. The right is less certain."""
    left, right = context.measurements, context.measurements.right_ventricle
    if right is None or left.stroke_volume_ml is None or right.stroke_volume_ml is None:
        return
    difference_ml = abs(left.stroke_volume_ml - right.stroke_volume_ml)
    limit_ml = max(
        MAX_STROKE_DIFFERENCE * max(left.stroke_volume_ml, right.stroke_volume_ml),
        MIN_STROKE_DIFFERENCE_OF_EDV * max(left.edv_ml or 0, right.edv_ml or 0),
    )
    if difference_ml > limit_ml:
        yield QualityFinding(
            "stroke_volumes_differ", RV.name, "measures",
            f"The stroke volumes differ widely: {format_number(left.stroke_volume_ml)} mL on the left, and"
            f" {format_number(right.stroke_volume_ml)} mL on the right.",
            "Check both ventricles' first slices at ED and ES. If they are right, consider regurgitation"
            " or a shunt.",
            frame=right.es_frame, value=difference_ml, limit=limit_ml, unit="mL",
        )  # fmt: skip
