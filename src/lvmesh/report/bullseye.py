"""The layout of the AHA bull's-eyes: seen from the apex, anterior up and the septum on the left."""

from dataclasses import dataclass
from functools import cache
from math import cos, radians, sin

import numpy as np

from lvmesh.formatting import format_number
from lvmesh.measurements.measurements import Measurements, Segment
from lvmesh.measurements.segments import THIRDS
from lvmesh.measurements.strain import SegmentStrain

RADII = (108, 78, 48, 17)
"""The outer edges of the three thirds and of the cap."""
WARM = ((255, 247, 230), (253, 200, 140), (235, 120, 80), (165, 45, 60), (85, 15, 55))
COOL = ((240, 249, 244), (165, 220, 208), (70, 165, 185), (35, 100, 160), (25, 45, 100))
VIOLET = ((250, 246, 252), (214, 200, 236), (160, 135, 208), (105, 70, 168), (55, 25, 110))
PARADOXICAL_COLOUR = "#f5891f"
"""For a value whose sign is opposite to the scale's, such as a segment that stretches in systole."""
MISSING_COLOUR = "#e4e7ec"
WHITE_TEXT_FRACTION = 0.56
"""Fraction of a scale's limit above which the fill is dark and the text white."""


@dataclass(frozen=True)
class ColourScale:
    """Maps values from zero to `limit`. The range is fixed, so colours are comparable between reports."""

    field: str
    title: str
    unit: str
    decimals: int
    limit: int
    colours: tuple[tuple[int, int, int], ...]

    def interpolate_colour(self, fraction: float) -> str:
        stops = np.linspace(0, 1, len(self.colours))
        return (
            "#" + bytes(round(np.interp(fraction, stops, c)) for c in zip(*self.colours, strict=True)).hex()
        )

    @property
    def ramp(self) -> list[str]:
        return [self.interpolate_colour(fraction) for fraction in np.linspace(0, 1, len(self.colours))]


WALL_SCALES = (
    ColourScale("thickness_ed_mm", "Thickness at ED", "mm", 1, 20, WARM),
    ColourScale("thickness_es_mm", "Thickness at ES", "mm", 1, 20, WARM),
    ColourScale("thickening_percent", "Thickening", "%", 0, 100, COOL),
    ColourScale("motion_mm", "Inward motion", "mm", 1, 12, COOL),
)
STRAIN_SCALES = (
    ColourScale("circumferential_percent", "Circumferential strain", "%", 0, -30, VIOLET),
    ColourScale("radial_percent", "Radial strain", "%", 0, 100, VIOLET),
    ColourScale("longitudinal_percent", "Longitudinal strain", "%", 0, -30, VIOLET),
)


@dataclass(frozen=True)
class Cell:
    segment: Segment | SegmentStrain
    path: str
    centre: tuple[float, float]
    text: str
    fill: str = MISSING_COLOUR
    dark: bool = False

    @property
    def is_paradoxical(self) -> bool:
        return self.fill == PARADOXICAL_COLOUR


def build_bullseyes(measurements: Measurements) -> dict[ColourScale, list[Cell]]:
    """The cells of each segmental measure that has at least one value, by its colour scale."""
    wall = measurements.segments or ()
    strain = (measurements.strain and measurements.strain.segments) or ()
    return {
        scale: [_build_cell(scale, segment) for segment in segments]
        for scales, segments in ((WALL_SCALES, wall), (STRAIN_SCALES, strain))
        for scale in scales
        if any(getattr(segment, scale.field) is not None for segment in segments)
    }


def build_segment_key(measurements: Measurements) -> list[Cell]:
    """A bull's-eye of the segments' numbers."""
    return [
        Cell(segment, *_compute_segment_shapes()[segment.number - 1], str(segment.number))
        for segment in measurements.segments or ()
    ]


def _build_cell(scale: ColourScale, segment: Segment | SegmentStrain) -> Cell:
    value, shape = getattr(segment, scale.field), _compute_segment_shapes()[segment.number - 1]
    if value is None:
        return Cell(segment, *shape, "–")
    text, fraction = format_number(value, scale.decimals), value / scale.limit
    is_paradoxical = float(text) * scale.limit < 0  # By the rounded value, so that "0" is never marked.
    fill = PARADOXICAL_COLOUR if is_paradoxical else scale.interpolate_colour(fraction)
    return Cell(segment, *shape, text, fill, fraction > WHITE_TEXT_FRACTION)


@cache
def _compute_segment_shapes() -> list[tuple[str, tuple[float, float]]]:
    """The SVG path and the centre of each segment, by number."""

    def compute_point(radius: float, degrees: float) -> tuple[float, float]:
        return round(-radius * sin(radians(degrees)), 1), round(-radius * cos(radians(degrees)), 1)

    def format_point(radius: float, degrees: float) -> str:
        return "{} {}".format(*compute_point(radius, degrees))

    shapes = []
    for third, outer, inner in zip(THIRDS, RADII, RADII[1:], strict=False):
        span = 360 / len(third.walls)
        for index in range(len(third.walls)):
            start, end = (index - 0.5) * span, (index + 0.5) * span
            path = (
                f"M{format_point(outer, start)}A{outer} {outer} 0 0 0 {format_point(outer, end)}"
                f"L{format_point(inner, end)}A{inner} {inner} 0 0 1 {format_point(inner, start)}Z"
            )
            shapes.append((path, compute_point((outer + inner) / 2, index * span)))
    cap = RADII[-1]
    return [*shapes, (f"M{cap} 0A{cap} {cap} 0 0 0 -{cap} 0A{cap} {cap} 0 0 0 {cap} 0Z", (0, 0))]
