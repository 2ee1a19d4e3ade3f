"""The expected error of each ventricle's EF, its 90 % interval, and the check of that error."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lvmesh.formatting import format_number
from lvmesh.measurements.findings import QualityFinding
from lvmesh.measurements.volumes import compute_ejection_fraction_percent
from lvmesh.quality.basal_sensitivity import (
    compute_ef_range_percent,
    generate_basal_questions,
    has_short_axis_ef,
    list_basal_efs,
)
from lvmesh.quality.context import ChamberContext, CheckContext

FEATURE_NAMES = ("constant", "basal_change", "head_difference", "map_variance", "wall_ratio")


def compute_ef_error_features(context: CheckContext, item: ChamberContext) -> dict[str, float] | None:
    """Return the inputs of an `ErrorModel`; None for one frame, and for volumes that the valve bounds."""
    if not has_short_axis_ef(context, item):
        return None
    ef_percent = compute_ejection_fraction_percent(*item.get_counted_volumes_ml())
    basal_change = sum(
        probability * abs(other - ef_percent) for other, probability in list_basal_efs(context, item)
    )
    # Readers differ most where a thick wall nearly closes the cavity.
    cavity_ml, *wall_ml = (volumes[item.phases[0].mesh_frame] for volumes in item.chamber.region_volumes_ml)
    values = (
        1.0,
        basal_change,
        _compute_head_difference(context, item),
        100 * _integrate_es_variance_ml(context, item) / max(cavity_ml, 1),
        np.nansum(wall_ml) / max(cavity_ml, 1),
    )
    return dict(zip(FEATURE_NAMES, map(float, values), strict=True))


def estimate_ef_error_points(context: CheckContext, item: ChamberContext) -> float | None:
    """Return the expected absolute difference from an expert's EF; None without an error model."""
    model = item.evidence.error_model
    features = model and compute_ef_error_features(context, item)
    return model.estimate_error(features) if model and features else None


def measure_ef_uncertainty(context: CheckContext, item: ChamberContext) -> dict[str, Any]:
    """Return the fields of the chamber's measures that state the uncertainty of its EF."""
    fields: dict[str, Any] = {"ef_range_percent": compute_ef_range_percent(context, item)}
    if (model := item.evidence.error_model) and (
        error := estimate_ef_error_points(context, item)
    ) is not None:
        volumes_ml = item.get_counted_volumes_ml()
        bounds = compute_ejection_fraction_percent(*volumes_ml) + model.interval_factor * np.array(
            [-error, error]
        )
        fields |= {
            "ef_expected_error_points": error,
            "ef_interval_percent": tuple(bounds.clip(0, 100).tolist()),
        }
    return fields


def check_ef_uncertainty(context: CheckContext) -> Iterator[QualityFinding]:
    """Request a review of a large expected error, as a question about the base wherever that is material."""
    for item in context.chambers:
        model, error = item.evidence.error_model, estimate_ef_error_points(context, item)
        if model and error is not None and error > model.review_threshold:
            findings, es = list(generate_basal_questions(context, item)), item.phases[1]
            if not findings and not item.is_edited[es.frame].any():
                text = f"The {item.title}'s EF has an expected error of {format_number(error, 1)} points."
                remedy = "Check the contours at ES, and redraw them where they miss the cavity's edge."
                findings = [QualityFinding("ef_uncertain", item.name, "wall", text, remedy, frame=es.frame)]
            yield from (
                replace(entry, value=error, limit=model.review_threshold, unit="points") for entry in findings
            )


def _integrate_es_variance_ml(context: CheckContext, item: ChamberContext) -> float:
    """Return the volume that the network is unsure of at ES: p(1 - p), integrated over the stack."""
    if item.evidence.variance_mm2 is None:
        return 0.0
    variance_mm2 = item.evidence.variance_mm2[item.phases[1].frame] * ~context.is_ignored
    return float(np.nan_to_num(variance_mm2) @ context.cine.stack.slab_mm / 1000)


def _compute_head_difference(context: CheckContext, item: ChamberContext) -> float:
    """Return the difference in EF between the first two output heads, over the slices below the basal one."""
    areas_mm2 = item.evidence.head_areas_mm2
    if areas_mm2 is None or areas_mm2.shape[-1] < 2:
        return 0.0
    volumes_mm3 = []
    for phase in item.phases:
        slices = item.list_cavity_slices(phase.mesh_frame)[1:]
        slices = slices[~context.is_ignored[slices]]
        volumes_mm3.append(context.cine.stack.slab_mm[slices] @ areas_mm2[phase.frame, slices, :2])
    ed_mm3, es_mm3 = volumes_mm3
    return float(100 * np.ptp(es_mm3 / ed_mm3)) if ed_mm3.all() else 0.0
