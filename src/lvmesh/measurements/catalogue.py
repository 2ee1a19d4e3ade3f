"""The catalogue of measures: the name, unit, rounding and DICOM code of every reported number.

Tables, pages, the terminal and the DICOM structured report all iterate over `MEASURES` and `SECTIONS`.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from lvmesh.formatting import STORED_DECIMALS
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE
from lvmesh.measurements.definitions import DicomCode, Measure, Role, Section, get_nested_value

APICAL_CAP_SEGMENT = 17


def _reduce_segment_thickness(reducer: Callable[[list[float]], float]) -> Callable[[Any], float | None]:
    """Apply `reducer` to the mean ED thicknesses of AHA segments 1 to 16."""

    def reduce_segments(segments: Any) -> float | None:
        values = [get_nested_value(item, "thickness_ed_mm") for item in segments[: APICAL_CAP_SEGMENT - 1]]
        known_values = [round(value, STORED_DECIMALS) for value in values if value is not None]
        return reducer(known_values) if known_values else None

    return reduce_segments


def _define_ef_uncertainty(column_prefix: str, path_prefix: str) -> list[Measure]:
    rows = (
        ("ef_interval_low_percent", "ef_interval_percent.0", "EF interval low", "%", 0),
        ("ef_interval_high_percent", "ef_interval_percent.1", "EF interval high", "%", 0),
        ("ef_expected_error_points", "ef_expected_error_points", "Expected EF error", "points", 1),
    )
    return [
        Measure(column_prefix + column, path_prefix + path, name, name, unit, decimals, "auxiliary")
        for column, path, name, unit, decimals in rows
    ]


# fmt: off
def _list_atrial_measures(prefix: str, path: str, max_volume_code: DicomCode | None = None) -> list[Measure]:
    def create_measure(key: str, *names_and_unit: Any, **options: Any) -> Measure:
        return Measure(f"{prefix}_{key}", f"{path}.{key}", *names_and_unit, **options)

    return [
        create_measure("max_volume_ml", "Largest volume", "Max", "mL", dicom=max_volume_code,
                       indexed_column=f"{prefix}_max_volume_ml_m2"),
        create_measure("min_volume_ml", "Smallest volume", "Min", "mL",
                       indexed_column=f"{prefix}_min_volume_ml_m2"),
        create_measure("ef_percent", "Emptying fraction", "EF", "%"),
        create_measure("max_area_cm2", "Largest area", "Area", "cm²", 1),
        create_measure("max_volume_ml_m2", "Largest volume index", "Max index", "mL/m²", role="indexed"),
        create_measure("min_volume_ml_m2", "Smallest volume index", "Min index", "mL/m²", role="indexed"),
    ]


def _list_strain_timing(direction: str, abbreviation: str) -> list[Measure]:
    rows = (
        ("systolic_rate_per_s", "systolic rate", "/s", 2),
        ("early_diastolic_rate_per_s", "early diastolic rate", "/s", 2),
        ("time_to_peak_ms", "time to peak", "ms", 0),
        ("peak_frame", "peak frame", "", 0),
    )
    return [
        Measure(f"{direction}_strain_{key}", f"strain.{direction}.{key}", f"{direction.capitalize()} {name}",
                f"{abbreviation} {name}", unit, decimals, "detail" if unit else "auxiliary")
        for key, name, unit, decimals in rows
    ]


_MEASURES = (
    Measure("edv_ml", "edv_ml", "End-diastolic volume", "EDV", "mL", indexed_column="edv_ml_m2",
            dicom=DicomCode("8821-1", "LN", "Left Ventricular ED Volume"),
            dicom_segment=("ed_frame", CAVITY)),
    Measure("esv_ml", "esv_ml", "End-systolic volume", "ESV", "mL", indexed_column="esv_ml_m2",
            dicom=DicomCode("8823-7", "LN", "Left Ventricular ES Volume"),
            dicom_segment=("es_frame", CAVITY)),
    Measure("stroke_volume_ml", "stroke_volume_ml", "Stroke volume", "SV", "mL",
            indexed_column="stroke_volume_ml_m2", dicom=DicomCode("90096001", "SCT", "Stroke Volume")),
    Measure("ef_percent", "ef_percent", "Ejection fraction", "EF", "%", interval_path="ef_interval_percent",
            dicom=DicomCode("8811-2", "LN", "Left ventricular ejection fraction by MR")),
    Measure("mass_g", "mass_g", "Myocardial mass", "Mass", "g", indexed_column="mass_g_m2",
            dicom=DicomCode("18087-7", "LN", "Left Ventricle Mass"), dicom_segment=("ed_frame", MYOCARDIUM)),
    Measure("ed_frame", "ed_frame", "End-diastolic frame", "ED", "", role="auxiliary"),
    Measure("es_frame", "es_frame", "End-systolic frame", "ES", "", role="auxiliary"),
    Measure("heart_rate_bpm", "heart_rate_bpm", "Heart rate", "Heart rate", "bpm", role="secondary",
            dicom=DicomCode("8867-4", "LN", "Heart rate")),
    Measure("cardiac_output_l_min", "cardiac_output_l_min", "Cardiac output", "Cardiac output", "L/min", 1,
            "secondary", "cardiac_index_l_min_m2", DicomCode("82799009", "SCT", "Cardiac Output")),
    Measure("peak_ejection_rate_ml_s", "peak_ejection_rate_ml_s", "Peak ejection rate", "Peak ejection rate",
            "mL/s", role="secondary"),
    Measure("peak_filling_rate_ml_s", "peak_filling_rate_ml_s", "Peak filling rate", "Peak filling rate",
            "mL/s", role="secondary"),
    Measure("early_peak_filling_rate_ml_s", "filling.early_peak_rate_ml_s", "Early peak filling rate",
            "Early filling rate", "mL/s", role="secondary"),
    Measure("atrial_peak_filling_rate_ml_s", "filling.atrial_peak_rate_ml_s", "Atrial peak filling rate",
            "Atrial filling rate", "mL/s", role="secondary"),
    Measure("early_to_atrial_filling_ratio", "filling.early_to_atrial_ratio", "Early over atrial rate",
            "Early/atrial filling", "", 2, "secondary"),
    Measure("time_to_peak_filling_ms", "filling.time_to_peak_ms", "Time to peak filling",
            "Time to peak filling", "ms", role="secondary"),
    Measure("filling_waves", "filling.waves", "Filling waves", "Filling waves", "", role="auxiliary"),
    Measure("diameter_ed_mm", "diameter_ed_mm", "Diameter at ED", "ED diameter", "mm", role="secondary"),
    Measure("diameter_es_mm", "diameter_es_mm", "Diameter at ES", "ES diameter", "mm", role="secondary"),
    Measure("papillary_mass_g", "papillary_mass_g", "Papillary mass", "Papillary mass", "g", 1, "secondary"),
    Measure("mass_to_volume_g_ml", "mass_to_volume_g_ml", "Mass over EDV", "Mass/EDV", "g/mL", 2,
            "secondary"),
    Measure("circumferential_shortening_percent", "circumferential_shortening_percent", "Contour shortening",
            "Contour shortening", "%", role="secondary"),
    Measure("body_surface_m2", "indexed.body_surface_m2", "Body surface area", "Body surface", "m²", 2,
            "secondary"),
    Measure("edv_ml_m2", "indexed.edv_ml_m2", "EDV index", "EDV index", "mL/m²", role="indexed"),
    Measure("esv_ml_m2", "indexed.esv_ml_m2", "ESV index", "ESV index", "mL/m²", role="indexed"),
    Measure("stroke_volume_ml_m2", "indexed.stroke_volume_ml_m2", "Stroke volume index", "SV index", "mL/m²",
            role="indexed"),
    Measure("mass_g_m2", "indexed.mass_g_m2", "Mass index", "Mass index", "g/m²", role="indexed"),
    Measure("cardiac_index_l_min_m2", "indexed.cardiac_index_l_min_m2", "Cardiac index", "Cardiac index",
            "L/min/m²", 1, "indexed"),
    Measure("cavity_ml", "cavity_ml", "Cavity volume", "Cavity", "mL", role="fallback"),
    Measure("ef_low_percent", "ef_range_percent.0", "Lowest EF by choice of base", "EF low", "%",
            role="auxiliary"),
    Measure("ef_high_percent", "ef_range_percent.1", "Highest EF by choice of base", "EF high", "%",
            role="auxiliary"),
    *_define_ef_uncertainty("", ""),
    Measure("short_axis_ef_percent", "short_axis_ef_percent", "Automatic EF from the short axis alone",
            "Short-axis EF", "%", role="auxiliary"),
    Measure("wall_thickness_mean_mm", "segments", "Mean wall thickness", "Mean wall", "mm", 1, "secondary",
            reduce=_reduce_segment_thickness(fmean)),
    Measure("wall_thickness_max_segment_mean_mm", "segments", "Thickest segment's mean", "Thickest segment",
            "mm", 1, "secondary", reduce=_reduce_segment_thickness(max)),
    Measure("wall_thickness_max_mm", "wall_thickness_max_mm", "Maximum wall thickness", "Max wall", "mm", 1,
            "secondary"),
    Measure("wall_thickness_max_slice", "wall_thickness_max_location.slice", "Slice of the maximum thickness",
            "Max wall slice", "", role="auxiliary"),
    Measure("wall_thickness_max_segment", "wall_thickness_max_location.segment",
            "AHA segment of the maximum thickness", "Max wall segment", "", role="auxiliary"),
    Measure("wall_thickness_max_frame", "wall_thickness_max_location.frame", "Frame of the maximum thickness",
            "Max wall frame", "", role="auxiliary"),
    Measure("mass_phase", "mass_phase", "Phase of the mass", "Mass phase", "", role="auxiliary"),

    Measure("rv_edv_ml", "right_ventricle.edv_ml", "End-diastolic volume", "EDV", "mL",
            indexed_column="rv_edv_ml_m2", dicom=DicomCode("8822-9", "LN", "Right Ventricular ED Volume"),
            dicom_segment=("ed_frame", RIGHT_VENTRICLE)),
    Measure("rv_esv_ml", "right_ventricle.esv_ml", "End-systolic volume", "ESV", "mL",
            indexed_column="rv_esv_ml_m2", dicom=DicomCode("8824-5", "LN", "Right Ventricular ES Volume"),
            dicom_segment=("es_frame", RIGHT_VENTRICLE)),
    # Not the general code, which a reader that ignores the site would attribute to the left ventricle.
    Measure("rv_stroke_volume_ml", "right_ventricle.stroke_volume_ml", "Stroke volume", "SV", "mL",
            indexed_column="rv_stroke_volume_ml_m2",
            dicom=DicomCode("429483009", "SCT", "Right ventricular stroke volume")),
    Measure("rv_ef_percent", "right_ventricle.ef_percent", "Ejection fraction", "EF", "%",
            interval_path="right_ventricle.ef_interval_percent",
            dicom=DicomCode("8818-7", "LN", "Right ventricular ejection fraction by MR")),
    Measure("rv_tapse_mm", "right_ventricle.tapse_mm", "Tricuspid excursion", "TAPSE", "mm", 1,
            dicom=DicomCode("77903-3", "LN", "Tricuspid Annular Plane Systolic Excursion")),
    Measure("rv_edv_ml_m2", "right_ventricle.indexed.edv_ml_m2", "EDV index", "EDV index", "mL/m²",
            role="indexed"),
    Measure("rv_esv_ml_m2", "right_ventricle.indexed.esv_ml_m2", "ESV index", "ESV index", "mL/m²",
            role="indexed"),
    Measure("rv_stroke_volume_ml_m2", "right_ventricle.indexed.stroke_volume_ml_m2", "Stroke volume index",
            "SV index", "mL/m²", role="indexed"),
    Measure("rv_ef_low_percent", "right_ventricle.ef_range_percent.0", "Lowest EF by choice of base",
            "EF low", "%", role="auxiliary"),
    Measure("rv_ef_high_percent", "right_ventricle.ef_range_percent.1", "Highest EF by choice of base",
            "EF high", "%", role="auxiliary"),
    *_define_ef_uncertainty("rv_", "right_ventricle."),
    Measure("rv_ed_frame", "right_ventricle.ed_frame", "End-diastolic frame", "ED", "", role="auxiliary"),
    Measure("rv_es_frame", "right_ventricle.es_frame", "End-systolic frame", "ES", "", role="auxiliary"),
    Measure("rv_cavity_ml", "right_ventricle.cavity_ml", "Cavity volume", "Cavity", "mL", role="fallback"),

    *_list_atrial_measures("la", "left_atrium", DicomCode("399235004", "SCT", "Left Atrium Systolic Volume")),
    Measure("la_reservoir_strain_percent", "left_atrium.reservoir_strain_percent", "Reservoir strain",
            "Reservoir strain", "%", 1),
    *_list_atrial_measures("ra", "right_atrium"),

    Measure("long_axis_edv_ml", "long_axis.edv_ml", "End-diastolic volume", "EDV", "mL"),
    Measure("long_axis_esv_ml", "long_axis.esv_ml", "End-systolic volume", "ESV", "mL"),
    Measure("long_axis_stroke_volume_ml", "long_axis.stroke_volume_ml", "Stroke volume", "SV", "mL",
            role="detail"),
    Measure("long_axis_ef_percent", "long_axis.ef_percent", "Ejection fraction", "EF", "%"),

    Measure("valve_plane_edv_ml", "valve_plane.edv_ml", "End-diastolic volume", "EDV", "mL"),
    Measure("valve_plane_esv_ml", "valve_plane.esv_ml", "End-systolic volume", "ESV", "mL"),
    Measure("valve_plane_ef_percent", "valve_plane.ef_percent", "Ejection fraction", "EF", "%"),
    Measure("valve_plane_rv_edv_ml", "valve_plane.rv_edv_ml", "RV end-diastolic volume", "RV EDV", "mL"),
    Measure("valve_plane_rv_esv_ml", "valve_plane.rv_esv_ml", "RV end-systolic volume", "RV ESV", "mL"),
    Measure("valve_plane_rv_ef_percent", "valve_plane.rv_ef_percent", "RV ejection fraction", "RV EF", "%"),

    Measure("circumferential_strain_percent", "strain.circumferential_percent", "Circumferential", "GCS", "%",
            1, dicom=DicomCode("130677", "DCM", "Circumferential Lagrangian Strain")),
    Measure("radial_strain_percent", "strain.radial_percent", "Radial", "GRS", "%", 1,
            dicom=DicomCode("130675", "DCM", "Radial Lagrangian Strain")),
    Measure("longitudinal_strain_percent", "strain.longitudinal_percent", "Longitudinal", "GLS", "%", 1,
            dicom=DicomCode("130670", "DCM", "Longitudinal Lagrangian Strain")),
    Measure("twist_deg", "strain.twist_deg", "Twist", "Twist", "°", 1),
    Measure("mapse_mm", "strain.mapse_mm", "Mitral excursion", "MAPSE", "mm", 1),
    Measure("rv_circumferential_strain_percent", "strain.right_circumferential_percent", "RV circumferential",
            "RV CS", "%", 1),
    Measure("rv_longitudinal_strain_percent", "strain.right_longitudinal_percent", "RV free wall", "RV FWLS",
            "%", 1),
    *_list_strain_timing("circumferential", "GCS"),
    *_list_strain_timing("radial", "GRS"),
    *_list_strain_timing("longitudinal", "GLS"),
)
# fmt: on

MEASURES = {measure.column: measure for measure in _MEASURES}
"""By column, in the order of `cohort.csv`."""


def list_measures(section: Section, role: Role = "primary") -> list[Measure]:
    return [measure for measure in MEASURES.values() if measure.role == role and measure.section is section]


def select_headline_measures(measurements: Any, section: Section) -> list[Measure]:
    """The primary measures of `section`; without any EDV or ESV, its fallback and those that have a value."""
    primary = list_measures(section)
    fallback = [
        item for item in list_measures(section, "fallback") if item.get_value(measurements) is not None
    ]
    available = [item for item in primary if item.get_value(measurements) is not None]
    return fallback + available if fallback and all(item.unit != "mL" for item in available) else primary


def format_section(measurements: Any, section: Section) -> str:
    """The headline measures of `section` that have a value, on one line: "EDV 142 mL, ESV 61 mL, ..."."""
    return ", ".join(
        f"{measure.short_name} {measure.format_quantity(value)}"
        + (f" ({interval})" if (interval := measure.format_interval(measurements)) else "")
        for measure in select_headline_measures(measurements, section)
        if (value := measure.get_value(measurements)) is not None
    )
