"""Alternative basal slices of a ventricle, with their probabilities."""

from dataclasses import dataclass

from lvmesh.arrays import Floats


@dataclass(frozen=True, eq=False)
class BaseChoices:
    """Slice indices are those of the stack."""

    slices: tuple[tuple[int, ...], ...]
    """For each choice, the basal slices at ED and at ES (one for one frame). The selected one is first."""
    probabilities: Floats
    """(choice,) probabilities."""
    cavity_mm2: Floats
    """(phase, slice) the area that each slice would add if it were counted."""
