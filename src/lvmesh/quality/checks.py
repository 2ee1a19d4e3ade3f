"""The list of checks. All of them run on every result, and again after every correction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lvmesh.anatomy.structures import LV, STRUCTURES
from lvmesh.measurements.findings import Quality, QualityFinding
from lvmesh.measurements.measurements import Measurements
from lvmesh.quality import (
    basal_sensitivity,
    cardiac_cycle,
    contours,
    coverage,
    ef_uncertainty,
    long_axis,
    plausibility,
    recorded,
    slice_stack,
    tracking,
)
from lvmesh.quality.context import Check, CheckContext

CHECKS: list[Check] = [
    slice_stack.check_reader_warnings,
    slice_stack.check_spacing,
    slice_stack.check_header_orientation,
    slice_stack.check_blank_slices,
    slice_stack.check_duplicate_slices,
    slice_stack.check_slice_order,
    cardiac_cycle.check_frame_order,
    cardiac_cycle.check_static_slices,
    cardiac_cycle.check_slice_timing,
    cardiac_cycle.check_cycle_coverage,
    coverage.check_apex_coverage,
    coverage.check_base_coverage,
    coverage.check_first_imaged_slice,
    coverage.check_field_of_view,
    contours.check_label_agreement,
    contours.check_blood_contrast,
    contours.check_edge_support,
    contours.check_evidence_agreement,
    contours.check_angular_extent,
    basal_sensitivity.check_basal_slice,
    ef_uncertainty.check_ef_uncertainty,
    plausibility.check_ejection_fraction,
    plausibility.check_wall_conservation,
    plausibility.check_stroke_volumes,
    long_axis.check_views,
    long_axis.check_valve_planes,
    tracking.check_tracked_slice_count,
    tracking.check_tracking_match,
    tracking.check_tracked_volume,
    tracking.check_twist,
    tracking.check_right_strain,
    recorded.check_recorded_findings,
]
"""Findings are shown in this order: causes before their consequences."""


def run_checks(context: CheckContext) -> list[QualityFinding]:
    return [finding for check in CHECKS for finding in check(context)]


def attach_findings(measurements: Measurements, findings: Sequence[QualityFinding]) -> Measurements:
    """Put each finding into the `quality` of its structure, or of `strain` if it concerns the tracking.

    A strain that a finding rules out becomes None. Without `strain`, its findings become notes, since they
    also explain a missing TAPSE, area-length or valve-plane volume.
    """
    sections = {
        name: section for name in (*STRUCTURES, "strain") if (section := getattr(measurements, name, None))
    }
    groups = defaultdict(list)
    for finding in findings:
        if finding.kind != "tracking":
            # The top level holds the left ventricle, and any structure that has no section of its own.
            groups[finding.structure if finding.structure in sections else LV.name].append(finding)
        else:
            groups["strain"].append(finding)
    sections = {
        name: replace(section, quality=Quality.from_findings(groups[name]))
        for name, section in sections.items()
    }
    if "strain" in sections:
        sections["strain"] = tracking.withhold_strain(sections["strain"])
    else:
        notes = dict.fromkeys([*measurements.notes, *(finding.text for finding in groups["strain"])])
        measurements = replace(measurements, notes=tuple(notes))
    return replace(measurements, quality=Quality.from_findings(groups[LV.name]), **sections)
