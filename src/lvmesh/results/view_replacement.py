"""Giving a corrected result the long-axis views of a rerun, while it keeps its short-axis contours."""

import logging
from dataclasses import replace

from lvmesh.readers import Study
from lvmesh.results.base import BaseResult
from lvmesh.results.corrections import DrawnViewContour, MovedHinge
from lvmesh.tracking.values import LongAxis

_log = logging.getLogger("lvmesh")


def merge_views(new: BaseResult, old: BaseResult, name: str) -> tuple[Study, LongAxis | None]:
    """Return the study of `new` with the views to use, and their contours if they replace those of `old`.

    Views are replaced if they are other images, or if lvmesh 0.3 outlined them, and no review used them.
    """
    supplied, previous = new.automatic.long_axis, old.automatic.long_axis
    descriptions = old.study.provenance.get("long_axis", [])
    is_changed = new.study.provenance.get("long_axis", []) != descriptions
    if (
        new.has_stack
        and supplied
        and supplied.views
        and (is_changed or not (previous and previous.has_chambers))
    ):
        if (obstacle := _find_obstacle(old)) is None:
            return new.study, _register_views(supplied, new.study, old)
        _log.warning("%s does not get the new long-axis views: %s.", name, obstacle)
    elif is_changed:
        _log.warning("%s keeps the long-axis views that were reviewed.", name)
    provenance = new.study.provenance | {"long_axis": descriptions}
    return replace(new.study, long_axis=old.study.long_axis, provenance=provenance), None


def _find_obstacle(result: BaseResult) -> str | None:
    if any(isinstance(item, MovedHinge | DrawnViewContour) for item in result.corrections):
        return "its own views were corrected"
    if "valve-plane" in (result.state.volume_method, result.options.volumes):
        return "its volumes are bounded by the valve plane"
    if result.state.sign_off and result.state.sign_off.decision:
        return "it is signed off. Run `lvmesh correct --reopen`, then `lvmesh segment` again"
    return None


def _register_views(long_axis: LongAxis, study: Study, result: BaseResult) -> LongAxis:
    """Return `long_axis` in the heart space and the reference frames of `result`."""
    from lvmesh.tracking.long_axis import ShortAxis, pair_views

    stack = ShortAxis.from_ventricle(study.cine, result.automatic.heart.left)
    views = [replace(view, to_heart=None, shift_mm=None, slice_correlation=None) for view in long_axis.views]
    # A view that was not compared with the slices has no position among them.
    sources = list(study.long_axis)
    for view in long_axis.views:
        sources[view.source] = replace(sources[view.source], is_registered=view.slice_correlation is not None)
    return pair_views(views, sources, stack, long_axis.notes)
