"""What each output head is trained to give for a scan with partial labels. Slices run from base to apex.

A head learns from the labels of its own convention. The other convention's labels bind it only where the two
agree, and the starting model's predictions fill in what is unlabelled.
"""

from dataclasses import dataclass

import numpy as np

from lvmesh.arrays import Bools, Floats, Ints, Labels
from lvmesh.evidence.views import INSIDE_ENDO, INSIDE_EPI, INSIDE_RV
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE
from lvmesh.model.networks import HEADS, MAP_NAMES
from lvmesh.training.scan import LabelledScan

ACDC_HEAD, INCLUSIVE_HEAD = range(len(HEADS))
INDIRECT_WEIGHT = 0.5
"""Of a target that is model-labelled, or labelled by another convention."""
_DISPUTED_SLICE_COUNTS = (1, 1, 2)
"""For each map, the number of slices at the base on which the conventions can differ."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The targets of one frame."""

    masks: Floats
    """(slice, head, map, y, x) from 0 to 1."""
    weights: Floats
    """(slice, head, map) loss weights; 0 where the target is unknown."""
    is_approximate: Bools
    """(slice, head, map) whether the pixels near the mask's edge are left out of the loss."""

    def assign(
        self, where: Bools, head: int, index: int, masks: Floats, weight: float, approximate: bool
    ) -> None:
        """Set map `index` of `head` in the slices `where`, from (slice, y, x) `masks`."""
        self.masks[where, head, index] = masks[where]
        self.weights[where, head, index] = weight
        self.is_approximate[where, head, index] = approximate


def split_regions(labels: Labels) -> Bools:
    """Return (slice, map, y, x) regions of (slice, y, x) labels."""
    return np.stack(
        [labels == CAVITY, np.isin(labels, (CAVITY, MYOCARDIUM)), labels == RIGHT_VENTRICLE], axis=1
    )


def find_extent(labels: Labels) -> Ints:
    """Return the first and the last slice of the left ventricle in (slice, y, x) labels."""
    return np.flatnonzero(np.isin(labels, (CAVITY, MYOCARDIUM)).any(axis=(1, 2)))[[0, -1]]


def build_labelled_targets(
    scan: LabelledScan, labels: Labels, regions: Floats, predicted: Floats | None, *, separate_heads: bool
) -> Targets:
    """Targets of a frame with `labels`. `regions` and `predicted` are (slice, map, y, x), as stored."""
    targets, slices = _create_empty(regions), np.arange(len(regions))
    (first, last), everywhere = find_extent(labels), slices >= 0
    own_heads = [int(not scan.follows_acdc)] if separate_heads else [ACDC_HEAD, INCLUSIVE_HEAD]
    is_labelled = [True, (labels == MYOCARDIUM).any(), (labels == RIGHT_VENTRICLE).any()]
    for head, index in np.ndindex(len(HEADS), len(MAP_NAMES)):
        truth = regions[:, index]
        is_known = is_labelled[index] or index == INSIDE_EPI
        present = truth.max(axis=(1, 2)) > 0.5
        start = int(present.argmax()) if is_known else first
        above, disputed_count = slices < start, _DISPUTED_SLICE_COUNTS[index]
        if head in own_heads and is_labelled[index]:
            targets.assign(everywhere, head, index, truth, 1.0, scan.is_resliced)
        elif head == INCLUSIVE_HEAD and scan.follows_acdc and is_labelled[index]:
            # The right ventricle's first slice may be labelled in part.
            agreed = (slices < start - disputed_count) | (slices >= start + (index == INSIDE_RV))
            targets.assign(agreed, head, index, truth, INDIRECT_WEIGHT, index != INSIDE_RV)
        else:
            if predicted is not None:
                is_own = head in own_heads and is_known
                prediction = np.maximum(predicted[:, index], truth * is_own)
                # A prediction is not used where it misses a slice that must be ventricle.
                required = (slices >= start + disputed_count * (not is_own)) & (slices <= last) & is_known
                usable = ~required | (predicted[:, index].max(axis=(1, 2)) > 0.5)
                if separate_heads and head == INCLUSIVE_HEAD and not is_known:
                    usable &= np.abs(slices - first) > disputed_count
                targets.assign(usable, head, index, prediction, INDIRECT_WEIGHT, False)
            if is_known:
                targets.assign(above, head, index, truth, 1.0, False)
    return targets


def add_rough_right(targets: Targets, regions: Floats, is_labelled: Bools, predicted: Floats | None) -> None:
    """Set the right ventricle to (slice, y, x) `regions` where `is_labelled`, and to `predicted` below."""
    targets.assign(is_labelled, INCLUSIVE_HEAD, INSIDE_RV, regions, 1.0, True)
    if predicted is not None:
        below = np.arange(len(regions)) > np.flatnonzero(is_labelled)[-1]
        targets.assign(below, INCLUSIVE_HEAD, INSIDE_RV, predicted[:, INSIDE_RV], INDIRECT_WEIGHT, False)


def build_unlabelled_targets(extents: Ints, predicted: Floats, *, separate_heads: bool) -> Targets:
    """Targets of a cine's frame without labels, given the (labelled frame, 2) `extents` of the others."""
    targets, slices = _create_empty(predicted), np.arange(len(predicted))
    above = slices < extents[:, 0].min()
    always_inside = (slices >= extents[:, 0].max()) & (slices <= extents[:, 1].min())
    for head, index in np.ndindex(len(HEADS), len(MAP_NAMES)):
        prediction = predicted[:, index]
        is_detected = prediction.max(axis=(1, 2)) > 0.5
        # The starting model stands in for ACDC's readers. It binds another head only away from the base.
        stands_in = separate_heads and head == ACDC_HEAD
        if index == INSIDE_RV:
            margin = _DISPUTED_SLICE_COUNTS[index]
            agreed = (slices < extents[:, 0].min() - margin) | (slices > extents[:, 0].max() + margin)
            targets.assign(agreed | stands_in, head, index, prediction, INDIRECT_WEIGHT, False)
            continue
        usable = (
            is_detected | (slices <= extents[:, 0].max()) | ~always_inside
            if stands_in
            else is_detected & always_inside
        )
        targets.assign(usable, head, index, prediction, INDIRECT_WEIGHT, not stands_in)
        targets.assign(above, head, index, 0 * predicted[:, INSIDE_ENDO], 1.0, False)
    return targets


def _create_empty(regions: Floats) -> Targets:
    shape = (len(regions), len(HEADS), len(MAP_NAMES))
    masks = np.zeros((*shape, *regions.shape[2:]), np.float32)
    return Targets(masks, np.zeros(shape, np.float32), np.zeros(shape, bool))
