"""The catalogue's measures as the pages show them: grouped into panels, with annotations."""

from collections.abc import Iterator
from dataclasses import dataclass

from lvmesh.measurements.catalogue import MEASURES, select_headline_measures
from lvmesh.measurements.definitions import SECTIONS, Measure, get_nested_value
from lvmesh.measurements.reference_ranges import Assessment
from lvmesh.report.view_model import ReportViewModel

_VENTRICLE_SECTIONS = ("left_ventricle", "right_ventricle")
_ALIGNED_NAMES = ("EF", "EDV", "ESV", "SV", "Cavity", "Mass")
"""The short names of the figures that the ventricles' panels show in common columns, in that order."""
_ARROWS = {"below": " ▼", "above": " ▲"}


@dataclass(frozen=True)
class Figure:
    measure: Measure
    value: float | None
    annotations: tuple[str, ...] = ()
    location: dict[str, int | None] | None = None
    """The frame and slice in which the player draws the measurement."""
    assessment: Assessment | None = None

    @property
    def side(self) -> str:
        """`below` or `above` if the value is outside its reference range; otherwise empty."""
        return self.assessment.position if self.assessment and self.assessment.position in _ARROWS else ""

    @property
    def name(self) -> str:
        return self.measure.name

    @property
    def short_name(self) -> str:
        return self.measure.short_name

    @property
    def unit(self) -> str:
        return self.measure.unit

    @property
    def number(self) -> str:
        return self.measure.format_value(self.value)


@dataclass(frozen=True)
class Panel:
    section: str | None
    """A key of `SECTIONS`; None for the panel of secondary measures."""
    title: str
    figures: list[Figure]
    needs_review: bool = False
    is_ventricle: bool = False
    """Whether it holds a ventricle's headline volumes."""

    @property
    def abbreviation(self) -> str:
        return self.figures[0].measure.section.label_prefix

    @property
    def aligned_figures(self) -> list[Figure]:
        return [
            figure for figure in self.figures if self.is_ventricle and figure.short_name in _ALIGNED_NAMES
        ]


def build_panels(view_model: ReportViewModel) -> list[Panel]:
    """One panel for each section that has a value, the ventricles' first; then the secondary measures."""
    panels = [_build_section_panel(view_model, name) for name in SECTIONS]
    secondary = [_build_figure(view_model, item) for item in MEASURES.values() if item.role == "secondary"]
    panels.append(Panel(None, "Other", [figure for figure in secondary if figure.value is not None]))
    return sorted((panel for panel in panels if panel.figures), key=lambda panel: not panel.is_ventricle)


def list_assessed_figures(view_model: ReportViewModel) -> list[Figure]:
    """Every measure that has a reference range, including those that no panel shows."""
    return [_build_figure(view_model, MEASURES[column]) for column in view_model.assessments or ()]


def _build_section_panel(view_model: ReportViewModel, name: str) -> Panel:
    """A ventricle's panel leads with EF, and keeps a placeholder for a missing value in a common column."""
    section, measurements = SECTIONS[name], view_model.measurements
    figures = [
        _build_figure(view_model, measure) for measure in select_headline_measures(measurements, section)
    ]
    is_ventricle = name in (_VENTRICLE_SECTIONS if view_model.heart else ("long_axis",))
    is_ventricle &= any(figure.value is not None for figure in figures)
    figures = [
        figure
        for figure in figures
        if figure.value is not None or (is_ventricle and figure.short_name in _ALIGNED_NAMES)
    ]
    figures.sort(key=lambda figure: not (is_ventricle and figure.short_name == "EF"))
    needs_review = get_nested_value(section.get_values(measurements), "quality.status") == "review"
    return Panel(name, section.title, figures, needs_review, is_ventricle)


def _build_figure(view_model: ReportViewModel, measure: Measure) -> Figure:
    value = measure.get_value(view_model.measurements)
    location: dict[str, int | None] | None = None
    if measure.column == "wall_thickness_max_mm" and (
        caliper := view_model.measurements.wall_thickness_max_location
    ):
        location = {"frame": caliper.frame, "slice": caliper.slice, "view": None}
    assessment = (view_model.assessments or {}).get(measure.column)
    return Figure(measure, value, tuple(_generate_annotations(view_model, measure)), location, assessment)


def _generate_annotations(view_model: ReportViewModel, measure: Measure) -> Iterator[str]:
    measurements = view_model.measurements
    if interval := measure.format_interval(measurements):
        yield f"90 % interval {interval}"
    if measure.indexed_column:
        indexed = MEASURES[measure.indexed_column]
        if (value := indexed.get_value(measurements)) is not None:
            yield indexed.format_quantity(value) + _ARROWS.get(_build_figure(view_model, indexed).side, "")
    match measure.column:
        case "cavity_ml":
            yield "one frame, of unknown phase"
        case "edv_ml" | "esv_ml" if (phase := measure.column[:2]) in view_model.phases:
            frame = view_model.phases[phase]
            yield f"frame {frame}" + ", pinned" * view_model.is_pinned(phase)
            if (
                measurements.label_frames
                and (value := measurements.label_frames[frame].cavity_ml) is not None
            ):
                yield f"labels {measure.format_quantity(value)}"
        case "rv_edv_ml" | "rv_esv_ml":
            if (frame := MEASURES[f"{measure.column[:5]}_frame"].get_value(measurements)) is not None:
                yield f"frame {frame}"
        case "la_max_volume_ml" | "ra_max_volume_ml" | "long_axis_ef_percent":
            yield from filter(None, [get_nested_value(measure.section.get_values(measurements), "method")])
        case "mass_g":
            yield from ["at ES"] * (measurements.mass_phase == "es")
            yield from ["with papillary muscles"] * (measurements.papillary == "mass")
        case "wall_thickness_max_mm" if location := measurements.wall_thickness_max_location:
            yield f"slice {location.slice}" + (f", segment {location.segment}" if location.segment else "")
        case "ef_percent" if measurements.ef_percent is None:
            yield "needs ED and ES"
        case "ef_percent":
            low, high = map(measure.format_value, measurements.ef_range_percent or (None, None))
            if low != high and measurements.ef_interval_percent is None:
                yield f"{low} to {high} % by choice of base"
            if measurements.short_axis_ef_percent is not None:
                quantity = measure.format_quantity(measurements.short_axis_ef_percent)
                yield f"{quantity} by automatic short axis alone"
