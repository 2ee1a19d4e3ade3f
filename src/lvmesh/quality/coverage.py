"""Checks that each chamber is whole, whether the stack, an exclusion or a correction has cut it."""

from collections.abc import Iterator

import numpy as np

from lvmesh.anatomy.structures import LV, RV
from lvmesh.measurements.findings import QualityFinding
from lvmesh.quality.context import CheckContext

MAX_APICAL_AREA_FRACTIONS = {LV.name: 0.5, RV.name: 0.33}
"""The cavity in the last slice, over the largest at ED. The right ventricle tapers more gradually."""
MAX_BASAL_LEVELS = {LV.name: {"ed": 0.18, "es": 0.35}, RV.name: {"ed": 0.3, "es": 0.45}}
"""The apparent position of the first slice, from the left ventricle's base (0) to its apex (1)."""
MIN_BASAL_LOG_ODDS = {1: -3.0, 2: -0.4}
"""By number of phases. In diastole, a true basal slice can look like any other."""
MAX_CLIPPED_MM = 25.0
"""The edge of the field of view may clip a tip, but not a side this long."""


def check_apex_coverage(context: CheckContext) -> Iterator[QualityFinding]:
    for item in context.chambers:
        limit = MAX_APICAL_AREA_FRACTIONS.get(item.name, 1)
        largest_mm2 = item.cavity_mm2[item.phases[0].mesh_frame].max()
        for phase in item.phases:
            slices = item.list_cavity_slices(phase.mesh_frame)
            # The mesh may taper into an excluded or blank slice, which shows nothing of the apex.
            imaged = slices[~context.is_ignored[slices]].tolist()
            if (
                imaged
                and (fraction := float(item.cavity_mm2[phase.mesh_frame, imaged[-1]] / largest_mm2)) > limit
            ):
                yield QualityFinding(
                    "apex_truncated", item.name, "coverage",
                    f"The {item.title} stops short of the apex{item.describe_phase(phase)}: its cavity in"
                    f" slice {imaged[-1]}, the last, is {100 * fraction:.0f} % of the largest.",
                    "Include the slices beyond it, or set the apex there. If the scan has none, do not use"
                    " these volumes.",
                    slice=imaged[-1], frame=phase.frame, value=fraction, limit=limit,
                )  # fmt: skip
                break


def check_base_coverage(context: CheckContext) -> Iterator[QualityFinding]:
    """The first slice's level is read from a line through all slices' levels, because one alone is noisy."""
    z_mm, levels = context.heart.placement.slice_z_mm, context.left.evidence.levels
    for item in context.chambers:
        for phase in item.phases:
            slices = item.list_cavity_slices(phase.mesh_frame)
            slices = slices[~context.is_ignored[slices]]
            if levels is None or item.name not in MAX_BASAL_LEVELS or len(slices) < 2:
                continue
            above = np.flatnonzero((z_mm < z_mm[slices[0]]) & ~context.is_ignored)
            if len(above) and levels[phase.frame, above[z_mm[above].argmax()]] < 0:
                continue  # The next slice is above the base, so none is missing.
            level = np.polyfit(z_mm[slices] - z_mm[slices[0]], levels[phase.frame, slices], 1)[1]
            if level > (limit := MAX_BASAL_LEVELS[item.name][phase.phase]):
                yield QualityFinding(
                    "base_truncated", item.name, "coverage",
                    f"The {item.title} stops short of the base{item.describe_phase(phase)}: slice"
                    f" {slices[0]}, the first, looks {100 * level:.0f} % of the way to the apex.",
                    "Include the slices above it, or set the base there. If the scan has none, do not use"
                    " these volumes.",
                    slice=int(slices[0]), frame=phase.frame, value=float(level), limit=limit,
                )  # fmt: skip
                break


def check_first_imaged_slice(context: CheckContext) -> Iterator[QualityFinding]:
    """Where the left ventricle starts in the stack's first slice, that slice must look basal."""
    left, order = context.left, context.heart.placement.order
    first, ed = int(order[~context.is_ignored[order]][0]), left.phases[0]
    if (
        left.evidence.basal is None
        or not left.chamber.has_cavity[ed.mesh_frame, first]
        or left.chosen_bases.get("ed") == first
    ):
        return
    probabilities = left.evidence.basal[[phase.frame for phase in left.phases], first].clip(1e-4, 1 - 1e-4)
    log_odds = float(np.log(probabilities / (1 - probabilities)).mean())
    limit = MIN_BASAL_LOG_ODDS[len(left.phases)]
    if log_odds < limit:
        yield QualityFinding(
            "base_not_imaged", left.name, "coverage",
            f"The stack may stop short of the base: slice {first}, its first, does not look basal.",
            "If the scan has slices above it, include them. If it is the basal slice, choose it as the base"
            " at ED. Otherwise the volumes are too small.",
            slice=first, frame=ed.frame, value=log_odds, limit=limit,
        )  # fmt: skip


def check_field_of_view(context: CheckContext) -> Iterator[QualityFinding]:
    """A chamber that the edge of the image, or of the network's view, cuts is larger than its contours."""
    stack = context.cine.stack
    for item in context.chambers:
        _, frame, mesh_frame = item.phases[0]
        *_, outlines_mm = item.chamber.surface_outlines_mm.values()
        outlines_mm = outlines_mm[mesh_frame]
        pixels = outlines_mm / stack.pixel_mm
        is_at_edge = ((pixels < 1) | (pixels > np.array(stack.shape[:0:-1]) - 2)).any(axis=-1)
        sides_mm = np.linalg.norm(outlines_mm - np.roll(outlines_mm, 1, axis=1), axis=-1)
        clipped_mm = (sides_mm * is_at_edge).sum(axis=1)
        if item.evidence.clipped_mm is not None:
            clipped_mm = np.fmax(clipped_mm, item.evidence.clipped_mm[frame] * ~item.is_edited[frame])
        clipped_mm = clipped_mm * item.chamber.crosses[mesh_frame]
        if clipped_mm[index := int(clipped_mm.argmax())] > MAX_CLIPPED_MM:
            yield QualityFinding(
                "outside_field_of_view", item.name, "coverage",
                f"The {item.title} runs off the edge of the field of view in slice {index}, along"
                f" {clipped_mm[index]:.0f} mm: it is larger than drawn.",
                "Use the uncropped scan. If the image shows the missing part, draw the contours around it.",
                slice=index, frame=frame, value=float(clipped_mm[index]), limit=MAX_CLIPPED_MM, unit="mm",
            )  # fmt: skip
