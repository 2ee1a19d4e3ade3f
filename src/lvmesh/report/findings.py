"""The quality findings as the pages show them, each with its question and its location in the player."""

from dataclasses import dataclass

from lvmesh.anatomy.structures import LV, STRUCTURES, Structure
from lvmesh.measurements.definitions import SECTIONS, get_nested_value
from lvmesh.measurements.findings import BaseAnswer, QualityFinding
from lvmesh.report.view_model import ReportViewModel

PHASE_NAMES = {"ed": "end-diastole", "es": "end-systole"}
_QUESTIONS = {
    "base": "Is the basal slice right?",
    "coverage": "Do the slices cover the whole ventricle?",
    "input": "Is the scan fit to be measured?",
    "tracking": "Do the points move with the wall?",
    "measures": "Are these numbers believable for this heart?",
}
_DEFAULT_QUESTION = "Do the contours follow the anatomy?"


@dataclass(frozen=True)
class FindingItem:
    finding: QualityFinding
    phase: str | None
    """`ed` or `es`, if the finding's frame is that phase of its structure."""
    view: int | None
    """Index of the long-axis view to show beside it."""

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.finding.structure]

    @property
    def text(self) -> str:
        """The finding's text, with a prefix unless it concerns the left ventricle's contours."""
        if self.finding.kind == "tracking":
            return f"Tracking: {self.finding.text}"
        return f"{self.structure.title.capitalize()}: " * (self.structure is not LV) + self.finding.text

    @property
    def location(self) -> dict[str, int | None]:
        return {"slice": self.finding.slice, "frame": self.finding.frame, "view": self.view}

    @property
    def has_location(self) -> bool:
        return any(index is not None for index in self.location.values())

    @property
    def answers(self) -> tuple[BaseAnswer, ...]:
        """Those that a basal slice correction can apply, which needs the phase."""
        return self.finding.answers if self.phase else ()

    @property
    def question(self) -> str:
        if self.finding.answers and self.phase:
            return f"Which is the {self.structure.title}'s first slice at {PHASE_NAMES[self.phase]}?"
        return _QUESTIONS.get(self.finding.kind, _DEFAULT_QUESTION)


def list_finding_items(view_model: ReportViewModel) -> list[FindingItem]:
    """Return the findings of all sections. The left ventricle's decide the status, and come first."""
    views = enumerate(view_model.tracked_views)
    registered_view = next((index for index, view in views if view.to_heart is not None), None)
    items = []
    for section in SECTIONS.values():
        for finding in get_nested_value(section.get_values(view_model.measurements), "quality.doubts") or ():
            phases = view_model.get_phases(STRUCTURES[finding.structure])
            phase = next((phase for phase, frame in phases.items() if frame == finding.frame), None)
            view = registered_view if finding.view is None and finding.kind == "base" else finding.view
            items.append(FindingItem(finding, phase, view))
    return items
