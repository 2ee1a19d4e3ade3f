"""The left ventricle's measures, which form the top level of `Measurements`."""

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.timing import compute_duration_ms
from lvmesh.measurements import filling, volumes
from lvmesh.measurements.chambers import measure_chamber
from lvmesh.measurements.max_thickness import find_max_thickness
from lvmesh.measurements.measurements import Frame, Indexed, Measurements, ThicknessLocation
from lvmesh.measurements.phases import Phases
from lvmesh.measurements.segments import explain_missing_segments, find_segment, measure_segments
from lvmesh.measurements.wall import compute_circumferential_shortening_percent, compute_diameter_mm
from lvmesh.options import Options, Phase

HEART_RATE_RANGE_BPM = (25.0, 250.0)
UNKNOWN_PHASE_NOTE = (
    "The study has one frame of unknown phase, so its volume is neither EDV nor ESV, and its wall"
    " thickness need not be end-diastolic. State the phase with --phase."
)
ES_MASS_NOTE = (
    "The mass is measured at ES, where the trabeculae merge with the wall. Reference values are for ED."
)


def measure_left_ventricle(
    ventricle: Ventricle,
    cine: Cine,
    frame_numbers: list[int],
    options: Options,
    *,
    cyclic: bool,
    phases: Phases,
) -> Measurements:
    """Measure the left ventricle. `frame_numbers` maps mesh frames to cine frames. No checks are run."""
    volumes_ml = ventricle.region_volumes_ml
    first_frame, second_frame = phases
    frames: dict[Phase | None, int] = {_get_frame_phase(first_frame, cine, options): first_frame}
    if second_frame is not None:
        frames = {"ed": first_frame, "es": second_frame}
    mesh_frames = {phase: frame_numbers.index(frame) for phase, frame in frames.items()}
    # The wall of a single frame of unknown phase is reported under ED, with a note.
    ed_index, es_index = mesh_frames.get("ed", mesh_frames.get(None)), mesh_frames.get("es")

    height_cm, weight_kg = options.height_cm or cine.height_cm, options.weight_kg or cine.weight_kg
    area_m2 = volumes.compute_body_surface_m2(height_cm, weight_kg) if height_cm and weight_kg else None
    cavity = measure_chamber(
        ventricle, frame_numbers, len(cine.voxels), frames.get("ed"), frames.get("es"), area_m2
    )
    wall_phases = [phase for phase, index in mesh_frames.items() if ventricle.has_epicardium[index]]
    mass_g = mass_phase = None
    if wall_phases:
        mass_phase = wall_phases[0]
        mass_g = float(volumes_ml[1, mesh_frames[mass_phase]]) * volumes.MYOCARDIUM_G_PER_ML

    cycle_ms = estimate_cycle_length_ms(cine, cyclic)
    heart_rate_bpm = cycle_ms and 60000 / cycle_ms
    output_l_min = flow_ml_s = indexed = filling_measures = None
    if cavity.stroke_volume_ml is not None and heart_rate_bpm:
        output_l_min = cavity.stroke_volume_ml * heart_rate_bpm / 1000
    if cine.times_ms is not None and len(frame_numbers) == len(cine.voxels) >= MIN_SERIES_FRAMES:
        flow_ml_s = volumes.compute_rate_per_s(volumes_ml[0], cine.times_ms, cycle_ms if cyclic else None)
        filling_measures = filling.measure_filling(volumes_ml[0], cine.times_ms, cycle_ms if cyclic else None)
    if area_m2:
        values = cavity.edv_ml, cavity.esv_ml, cavity.stroke_volume_ml, mass_g, output_l_min
        indexed = Indexed(area_m2, *(value and value / area_m2 for value in values))

    segments_note = explain_missing_segments(ventricle)
    thickness_mm, thickness_location = _measure_max_thickness(ventricle, ed_index, frame_numbers, options)
    notes = segments_note, UNKNOWN_PHASE_NOTE * (None in frames), ES_MASS_NOTE * (mass_phase == "es")
    filling_note = filling.NOTES.get(filling_measures.waves) if filling_measures else None
    diameters_mm = {phase: compute_diameter_mm(ventricle, index) for phase, index in mesh_frames.items()}
    return Measurements(
        edv_ml=cavity.edv_ml,
        esv_ml=cavity.esv_ml,
        stroke_volume_ml=cavity.stroke_volume_ml,
        ef_percent=cavity.ef_percent,
        cavity_ml=cavity.cavity_ml,
        mass_g=mass_g,
        mass_phase=mass_phase,
        ed_frame=cavity.ed_frame,
        es_frame=cavity.es_frame,
        peak_ejection_rate_ml_s=None if flow_ml_s is None else float(-flow_ml_s.min()),
        peak_filling_rate_ml_s=None if flow_ml_s is None else float(flow_ml_s.max()),
        filling=filling_measures,
        diameter_ed_mm=diameters_mm.get("ed"),
        diameter_es_mm=diameters_mm.get("es"),
        mass_to_volume_g_ml=mass_g / cavity.edv_ml if mass_g and cavity.edv_ml else None,
        heart_rate_bpm=heart_rate_bpm,
        cardiac_output_l_min=output_l_min,
        circumferential_shortening_percent=None
        if ed_index is None or es_index is None
        else compute_circumferential_shortening_percent(ventricle, ed_index, es_index),
        indexed=indexed,
        wall_thickness_max_mm=thickness_mm,
        wall_thickness_max_location=thickness_location,
        segments=None if segments_note else measure_segments(ventricle, ed_index, es_index),
        frames=build_frame_table(cine, frame_numbers, volumes_ml),
        label_frames=None,
        quality=cavity.quality,
        notes=tuple(filter(None, (*notes, filling_note))),
    )


def _measure_max_thickness(
    ventricle: Ventricle, ed_index: int | None, frame_numbers: list[int], options: Options
) -> tuple[float | None, ThicknessLocation | None]:
    if ed_index is None or not ventricle.has_epicardium[ed_index]:
        return None, None
    if (maximum := find_max_thickness(ventricle, ed_index, options.exclude_slices)) is None:
        return None, None
    segment = find_segment(ventricle, ed_index, maximum.slice, maximum.ray)
    location = ThicknessLocation(frame_numbers[ed_index], maximum.slice, segment, maximum.endpoints_mm)
    return maximum.thickness_mm, location


def _get_frame_phase(frame: int, cine: Cine, options: Options) -> Phase | None:
    """Return the phase of a single `frame`: from `options`, or else from its file name."""
    pinned: dict[int | None, Phase] = {options.ed_frame: "ed", options.es_frame: "es"}
    return pinned.get(frame) or options.phase or (cine.phases[frame] if cine.phases else None)


def build_frame_table(cine: Cine, frame_numbers: list[int], volumes_ml: Floats) -> tuple[Frame, ...]:
    """Return a row for every cine frame, from the (region, frame) `volumes_ml` of `frame_numbers`."""
    rows = [
        [None if np.isnan(volume_ml) else volume_ml for volume_ml in row] for row in volumes_ml.T.tolist()
    ]
    rows_by_frame = dict(zip(frame_numbers, rows, strict=True))
    times = [None] * len(cine.voxels) if cine.times_ms is None else cine.times_ms.tolist()
    return tuple(Frame(time, *rows_by_frame.get(frame, (None, None))) for frame, time in enumerate(times))


def estimate_cycle_length_ms(cine: Cine, cyclic: bool) -> float | None:
    """Return the header's cycle length, or else the duration of `cyclic` frames; None if implausible."""
    count, cycle_ms = len(cine.voxels), cine.cycle_ms
    if cycle_ms is None and cyclic and cine.times_ms is not None and count >= MIN_SERIES_FRAMES:
        cycle_ms = compute_duration_ms(cine.times_ms)
    return (
        cycle_ms
        if cycle_ms and HEART_RATE_RANGE_BPM[0] <= 60000 / cycle_ms <= HEART_RATE_RANGE_BPM[1]
        else None
    )
