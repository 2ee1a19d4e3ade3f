"""The mass of the papillary muscles, and the convention by which they were counted."""

from collections.abc import Sequence
from dataclasses import replace

from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.measurements.measurements import Frame, Measurements
from lvmesh.measurements.volumes import MYOCARDIUM_G_PER_ML

MASS_NOTE = "The mass includes the papillary muscles, and the short-axis volumes exclude them."
NOT_MEASURED_NOTE = (
    "The papillary muscles are not measured: there is no image, and the labels do not show them."
)


def add_papillary_measures(
    measurements: Measurements,
    left: Ventricle,
    frame_numbers: Sequence[int],
    muscles: PapillaryMuscles | None,
    *,
    is_mass: bool,
) -> Measurements:
    """`measurements` are of `left`, with the muscles already in its myocardium if `is_mass`."""
    if muscles is None:
        return replace(measurements, notes=(*measurements.notes, NOT_MEASURED_NOTE))
    stack, label_frames = left.placement.stack, measurements.label_frames
    areas_mm2 = muscles.compute_areas_mm2(stack)
    frame = measurements.main_frame
    if measurements.mass_phase == "es" and measurements.es_frame is not None:
        frame = measurements.es_frame
    volume_ml = float((areas_mm2[frame] * left.coverage[frame_numbers.index(frame)]) @ stack.slab_mm / 1000)
    if is_mass and label_frames:
        label_frames = tuple(
            Frame(
                row.time_ms,
                row.cavity_ml and row.cavity_ml - ml,
                row.myocardium_ml and row.myocardium_ml + ml,
            )
            for row, ml in zip(label_frames, (areas_mm2 @ stack.slab_mm / 1000).tolist(), strict=True)
        )
    return replace(
        measurements,
        papillary="mass" if is_mass else "cavity",
        papillary_mass_g=volume_ml * MYOCARDIUM_G_PER_ML,
        label_frames=label_frames,
        notes=measurements.notes + (MASS_NOTE,) * is_mass,
    )
