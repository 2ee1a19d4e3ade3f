"""The curves of the pages' charts, which chart.js draws."""

from collections.abc import Iterable

from lvmesh.anatomy.structures import STRUCTURES
from lvmesh.formatting import STORED_DECIMALS
from lvmesh.measurements.area_length import select_volume_views
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.measurements.definitions import get_nested_value
from lvmesh.measurements.measurements import Measurements
from lvmesh.measurements.strain import DIRECTIONS
from lvmesh.report.sprite_sheets import map_view_frames
from lvmesh.report.view_model import ReportViewModel

type Curve = tuple[str, str, Iterable[float | None]]
"""CSS class, legend text and values."""


def build_charts(view_model: ReportViewModel) -> dict[str, object]:
    """The charts that have a value in at least one of several frames, by the id of their element."""
    measurements = view_model.measurements
    strain_curves = [
        (name, name.capitalize(), get_nested_value(measurements, f"strain.{name}.percent") or ())
        for name in DIRECTIONS
    ]
    # The atria share a chart if they were measured in the same view.
    atrial_curves: dict[int, list[Curve]] = {}
    for name, structure in STRUCTURES.items():
        if view_model.long_axis and (volumes_ml := get_nested_value(measurements, f"{name}.volume_curve_ml")):
            view = select_volume_views(view_model.long_axis, structure)[0]
            curves = atrial_curves.setdefault(view_model.tracked_views.index(view), [])
            curves.append((name, structure.abbreviation.upper(), volumes_ml))
    charts = {
        "volume": (_list_volume_curves(measurements), "edv_ml", _build_timeline(view_model, None)),
        **{
            f"atria-{number}": (curves, "la_max_volume_ml", _build_timeline(view_model, view_index))
            for number, (view_index, curves) in enumerate(atrial_curves.items(), start=1)
        },
        "strain": (strain_curves, "circumferential_strain_percent", _build_timeline(view_model, None)),
    }
    return {
        name: {"lines": lines, "decimals": MEASURES[column].decimals, **timeline}
        for name, (curves, column, timeline) in charts.items()
        if (lines := _serialise_curves(curves))
    }


def _build_timeline(view_model: ReportViewModel, view_index: int | None) -> dict[str, object]:
    """The frame times and the phases of one long-axis view, or of the reference cine for None."""
    times_ms, phases = view_model.frame_times_ms, view_model.phases
    if view_index is not None:
        view = view_model.tracked_views[view_index]
        view_times_ms = view_model.views[view.source].times_ms
        times_ms = None if view_times_ms is None else view_times_ms.tolist()
        phases = dict(zip(phases, map_view_frames(view, phases.values()), strict=True))
    return {"view": view_index, "timesMs": times_ms, "phases": phases}


def _list_volume_curves(measurements: Measurements) -> list[Curve]:
    return [
        ("endocardium", "LV", [frame.cavity_ml for frame in measurements.frames]),
        *(
            (structure.surfaces[0], structure.abbreviation.upper(), volumes_ml)
            for name, structure in STRUCTURES.items()
            if structure.surfaces and (volumes_ml := get_nested_value(measurements, f"{name}.volumes_ml"))
        ),
        ("wall", "Myocardium", [frame.myocardium_ml for frame in measurements.frames]),
        ("labels", "Labels", [frame.cavity_ml for frame in measurements.label_frames or ()]),
    ]


def _serialise_curves(curves: Iterable[Curve]) -> list[dict[str, object]]:
    lines: list[dict[str, object]] = []
    for kind, name, values in curves:
        rounded = [None if value is None else round(value, STORED_DECIMALS) for value in values]
        if len(rounded) > 1 and any(value is not None for value in rounded):
            lines.append({"kind": kind, "name": name, "values": rounded})
    return lines
