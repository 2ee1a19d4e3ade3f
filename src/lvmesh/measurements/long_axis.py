"""Adding what the long-axis views give to a study's measurements. No checks are run here."""

from dataclasses import fields, replace
from typing import Any

from lvmesh.anatomy.long_axis_regions import THREE_CHAMBER
from lvmesh.anatomy.structures import LA, LV, RA
from lvmesh.measurements.area_length import measure_area_length, measure_atrium, select_volume_views
from lvmesh.measurements.cardiac_cycle import CardiacCycle
from lvmesh.measurements.findings import Quality
from lvmesh.measurements.longitudinal import measure_longitudinal_strain, measure_tapse_mm
from lvmesh.measurements.measurements import ChamberMeasures, Frame, Indexed, Measurements
from lvmesh.measurements.volumes import compute_body_surface_m2
from lvmesh.options import Options
from lvmesh.tracking.values import LongAxis, select_reference_view


def add_view_measures(measurements: Measurements, long_axis: LongAxis, options: Options) -> Measurements:
    """Add the atria, the area-length volumes and TAPSE, and longitudinal strain if there is no strain yet."""
    area_m2 = measurements.indexed.body_surface_m2 if measurements.indexed else None
    right, strain = measurements.right_ventricle, measurements.strain
    if strain is None and long_axis.views and not options.no_strain:
        # The stack is no cine, so there are no frames to give curves in.
        cardiac_cycle = CardiacCycle(len(long_axis.views[0].frames), *long_axis.phases, None, None)
        strain = replace(
            measure_longitudinal_strain(long_axis, cardiac_cycle), longitudinal=None, mapse_curve_mm=None
        )
    notes = [
        f"The area-length volumes of the {structure.title} come from the three-chamber view alone, which"
        " shows it narrower than the standard views do."
        for structure in (LV, LA)
        if [view.name for view in select_volume_views(long_axis, structure)] == [THREE_CHAMBER]
    ]
    return replace(
        measurements,
        left_atrium=measure_atrium(long_axis, LA, area_m2),
        right_atrium=measure_atrium(long_axis, RA, area_m2),
        long_axis=measure_area_length(long_axis),
        right_ventricle=right and replace(right, tapse_mm=measure_tapse_mm(long_axis)),
        strain=strain,
        notes=(*measurements.notes, *long_axis.notes, *notes),
    )


def measure_views_alone(long_axis: LongAxis, options: Options) -> Measurements:
    """Measure a study without a short-axis stack, in the frames of its reference view. It needs one view."""
    reference = select_reference_view(long_axis.views)
    frame_count, times_ms, cycle_ms = len(reference.frames), reference.times_ms, reference.cycle_ms
    cardiac_cycle = CardiacCycle(frame_count, *long_axis.phases, times_ms, cycle_ms)
    height_cm, weight_kg = options.height_cm, options.weight_kg
    area_m2 = compute_body_surface_m2(height_cm, weight_kg) if height_cm and weight_kg else None
    unmeasured: dict[str, Any] = dict.fromkeys(field.name for field in fields(Measurements))
    measurements = replace(
        Measurements(**unmeasured),
        ed_frame=cardiac_cycle.ed_frame,
        es_frame=cardiac_cycle.es_frame,
        heart_rate_bpm=60000 / cycle_ms if cycle_ms and reference.beat_count == 1 else None,
        indexed=Indexed(area_m2, None, None, None, None, None) if area_m2 else None,
        frames=tuple(
            Frame(time_ms, None, None)
            for time_ms in ([None] * frame_count if times_ms is None else times_ms.tolist())
        ),
        quality=Quality.from_findings(),
        notes=(),
        corrections=(),
        strain=None if options.no_strain else measure_longitudinal_strain(long_axis, cardiac_cycle),
    )
    if measure_tapse_mm(long_axis) is not None:
        right = ChamberMeasures(None, None, None, None, None, (None,) * frame_count, Quality.from_findings())
        measurements = replace(measurements, right_ventricle=right)
    return add_view_measures(measurements, long_axis, options)
