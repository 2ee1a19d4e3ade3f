"""One result's curves as rows of `curves.csv`, and the compact text in which the row cache holds them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lvmesh.formatting import STORED_DECIMALS
from lvmesh.measurements.definitions import get_nested_value

type Values = Sequence[float | None]

CURVE_COLUMNS = ("curve", "frame", "time_ms", "cycle_fraction", "value")
CURVE_PATHS = {
    "rv_volume_ml": "right_ventricle.volumes_ml",
    "circumferential_strain_percent": "strain.circumferential.percent",
    "radial_strain_percent": "strain.radial.percent",
    "longitudinal_strain_percent": "strain.longitudinal.percent",
    "twist_deg": "strain.twist_curve_deg",
    "mapse_mm": "strain.mapse_curve_mm",
}
"""By name, the paths in `measurements.json` of the curves that have a value for each of `frames`."""
FRAME_KEYS = {"lv_volume_ml": "cavity_ml", "myocardium_volume_ml": "myocardium_ml"}
ATRIAL_SECTIONS = {"la_volume_ml": "left_atrium", "ra_volume_ml": "right_atrium"}
"""These curves have the frames and times of a long-axis view."""
_AXIS = "axis"


def encode_curves(document: Mapping[str, Any]) -> str:
    """Return a line for each curve. A line named `_AXIS` has the frame cells of the curves after it."""
    lines, previous_axis = [], None
    for name, values, times_ms in _list_curves(document):
        if (times_ms, len(values)) != previous_axis:
            previous_axis = times_ms, len(values)
            lines.append(";".join([_AXIS, *_format_axis(document, times_ms, len(values))]))
        lines.append(";".join([name, *map(_format_cell, values)]))
    return "\n".join(lines)


def expand_curves(encoded: str) -> list[str]:
    """Return the CSV lines of `CURVE_COLUMNS` for the output of `encode_curves`. Gaps have no line."""
    lines: list[str] = []
    axis: list[str] = []
    for name, *cells in (line.split(";") for line in encoded.splitlines()):
        if name == _AXIS:
            axis = cells
        else:
            lines += [f"{name},{frame},{cell}" for frame, cell in zip(axis, cells, strict=True) if cell]
    return lines


def _list_curves(document: Mapping[str, Any]) -> Iterator[tuple[str, Values, Values | None]]:
    frames = document.get("frames") or ()
    times_ms = [frame["time_ms"] for frame in frames]
    curves = {name: [frame[key] for frame in frames] for name, key in FRAME_KEYS.items()}
    curves |= {name: get_nested_value(document, path) for name, path in CURVE_PATHS.items()}
    yield from ((name, values, times_ms) for name, values in curves.items() if values)
    for name, section in ATRIAL_SECTIONS.items():
        if values := get_nested_value(document, f"{section}.volume_curve_ml"):
            yield name, values, document[section]["times_ms"]


def _format_axis(document: Mapping[str, Any], times_ms: Values | None, frame_count: int) -> Iterator[str]:
    """Yield the cells `frame,time_ms,cycle_fraction` of each frame. The fraction is 0 at the study's ED."""
    ed_frame, frames = document.get("ed_frame"), document.get("frames") or ()
    heart_rate_bpm = document.get("heart_rate_bpm")
    is_whole_cycle = get_nested_value(document, "acquisition.whole_cycle")
    for frame in range(frame_count):
        time_ms, fraction = times_ms[frame] if times_ms else None, None
        if ed_frame is not None and frames:
            ed_ms = frames[ed_frame]["time_ms"]
            if is_whole_cycle:
                # A view's beat may be longer or shorter than the stack's, so frames align them best.
                fraction = frame / frame_count - ed_frame / len(frames)
            elif heart_rate_bpm and time_ms is not None and ed_ms is not None:
                fraction = (time_ms - ed_ms) * heart_rate_bpm / 60000
        yield f"{frame},{_format_cell(time_ms)},{_format_cell(fraction and fraction % 1)}"


def _format_cell(value: float | None) -> str:
    return "" if value is None else str(round(value, STORED_DECIMALS))
