"""Checks of the input's geometry: its header, and the identity and order of its slices."""

from collections.abc import Iterator

import numpy as np

from lvmesh.anatomy.contours import compute_area_mm2
from lvmesh.anatomy.structures import LV
from lvmesh.arrays import Floats
from lvmesh.measurements.findings import QualityFinding
from lvmesh.quality.context import MIN_SLICE_COUNT, CheckContext

# Of the epicardium at ED. In ACDC and Sunnybrook, lengths reach 118 mm and their ratio to the width is 0.77
# to 1.6.
MAX_LENGTH_MM = 135.0
MAX_WIDTH_MM = 125.0
LENGTH_TO_WIDTH_RANGE = (0.7, 1.75)
MIN_RELATIVE_DISSIMILARITY = 0.25
"""Of the lower quartile between adjacent slices. Distinct slices of real scans reach 0.45."""
MAX_PATH_RATIO = 1.25
"""The dissimilarity summed along the stack, over the length of its minimum spanning tree."""


def check_reader_warnings(context: CheckContext) -> Iterator[QualityFinding]:
    for text in context.cine.concerns:
        options = "--spacing, --series or --structure" if context.is_fitted else "--spacing"
        remedy = f"Inspect the input with `lvmesh info`. Export it again, or correct it with {options}."
        yield QualityFinding("input_irregular", LV.name, "input", text, remedy)


def check_spacing(context: CheckContext) -> Iterator[QualityFinding]:
    """A wrong spacing in the header gives a size or proportions that no heart has."""
    left, mesh_frame, stack = context.heart.left, context.left.phases[0].mesh_frame, context.cine.stack
    length_mm = float(np.ptp(left.mesh.extent_mm[mesh_frame]))
    sections_mm2 = compute_area_mm2(left.contours.epi_mm[mesh_frame]) * left.crosses[mesh_frame]
    width_mm = 2 * float(np.sqrt(sections_mm2.max() / np.pi))
    pixel_size = f"the pixel size ({stack.pixel_mm[0]:.3g} mm)"
    slice_spacing = f"the slice spacing ({np.median(np.diff(stack.slice_mm)):.3g} mm)"
    either_spacing = f"{pixel_size} or {slice_spacing}"
    ratio, (min_ratio, max_ratio) = length_mm / width_mm, LENGTH_TO_WIDTH_RANGE
    if width_mm > MAX_WIDTH_MM:
        adjective, cause, value, limit, unit = "wide", pixel_size, width_mm, MAX_WIDTH_MM, "mm"
    elif length_mm > MAX_LENGTH_MM:
        adjective, cause, value, limit, unit = "long", slice_spacing, length_mm, MAX_LENGTH_MM, "mm"
    elif ratio > max_ratio:
        adjective, cause, value, limit, unit = "slender", either_spacing, ratio, max_ratio, ""
    elif ratio < min_ratio:
        adjective, cause, value, limit, unit = "short", f"its extent or {slice_spacing}", ratio, min_ratio, ""
    else:
        return
    yield QualityFinding(
        "size_implausible", LV.name, "input",
        f"The ventricle is {length_mm:.0f} mm long and {width_mm:.0f} mm wide, too {adjective} for a heart:"
        f" {cause} may be wrong.",
        "Check that no slices are missing, and give the true spacing with --spacing.",
        value=value, limit=limit, unit=unit,
    )  # fmt: skip


def check_header_orientation(context: CheckContext) -> Iterator[QualityFinding]:
    placement = context.heart.placement
    if placement.detected_handedness not in (0, placement.handedness):
        yield QualityFinding(
            "header_mirrored", LV.name, "input",
            "The image shows the heart as the mirror image of the orientation in its header. Unless the"
            " patient has situs inversus, the anterior and inferior segments are swapped.",
            "Convert the scan again from its DICOM files. The volumes are not affected.",
        )  # fmt: skip


def check_blank_slices(context: CheckContext) -> Iterator[QualityFinding]:
    """A blank slice inside or next to the ventricle. Blank slices that pad the stack are harmless."""
    if context.image is None:
        return
    imaged = np.flatnonzero(~context.is_ignored)
    is_near = np.convolve(np.pad(context.heart.left.crosses.any(axis=0), 1), np.ones(3), "valid") > 0
    for index in np.flatnonzero(context.image.is_blank & is_near & ~context.is_excluded).tolist():
        if imaged[0] < index < imaged[-1]:
            yield QualityFinding(
                "slice_blank", LV.name, "input", f"Slice {index} is blank in all frames.",
                f"Export the scan again, or confirm the interpolated contours with --exclude-slices {index}.",
                slice=index,
            )  # fmt: skip


def check_duplicate_slices(context: CheckContext) -> Iterator[QualityFinding]:
    """Excluding a duplicate does not clear this: its slab still counts."""
    if context.image is None or len(imaged := np.flatnonzero(~context.image.is_blank)) <= MIN_SLICE_COUNT:
        return
    # A shift between breath-holds also makes slices dissimilar, so take the better alignment.
    dissimilarity = context.image.dissimilarity.min(axis=0)[np.ix_(imaged, imaged)]
    # The quartile is 0 in a stack that was resampled by repeating slices, which preserves its volumes.
    reference = float(np.quantile(dissimilarity.diagonal(1), 0.25))
    crosses = context.heart.left.crosses[context.left.phases[0].mesh_frame, imaged]
    is_duplicate = np.triu(dissimilarity < MIN_RELATIVE_DISSIMILARITY * reference, 1)
    for row, column in np.argwhere(is_duplicate & crosses & crosses[:, None])[:1]:
        first, second = imaged[[row, column]].tolist()
        yield QualityFinding(
            "slice_duplicated", LV.name, "input",
            f"Slices {first} and {second} show the same image: a slice that is stored twice is counted"
            " twice.",
            "Remove one of them from the input, and segment it again.",
            slice=second, value=float(dissimilarity[row, column]) / reference,
            limit=MIN_RELATIVE_DISSIMILARITY,
        )  # fmt: skip


def check_slice_order(context: CheckContext) -> Iterator[QualityFinding]:
    """Slices in their true order form their own minimum spanning tree."""
    crosses = context.heart.left.crosses[context.left.phases[0].mesh_frame]
    slices = np.flatnonzero(crosses & ~context.is_ignored)
    if context.image is None or len(slices) <= MIN_SLICE_COUNT or any(check_duplicate_slices(context)):
        return
    matrices = context.image.dissimilarity[:, slices][:, :, slices]
    ratio = min(
        float(matrix.diagonal(1).sum()) / _compute_spanning_tree_length(matrix) for matrix in matrices
    )
    if ratio > MAX_PATH_RATIO:
        index = int(slices[matrices[1].diagonal(1).argmax()])
        yield QualityFinding(
            "slice_order", LV.name, "input",
            f"The slices seem to be out of order: slice {index} is unlike the next, and slices that lie"
            " further apart are more alike.",
            "Export the scan again, sorted by position, or leave a misplaced slice out with"
            " --exclude-slices.",
            slice=index, value=ratio, limit=MAX_PATH_RATIO,
        )  # fmt: skip


def _compute_spanning_tree_length(distances: Floats) -> float:
    """Prim's algorithm on a (node, node) matrix. The result is positive."""
    to_tree, is_joined, length = distances[0], np.arange(len(distances)) == 0, np.finfo(float).eps
    while not is_joined.all():
        nearest = np.where(is_joined, np.inf, to_tree).argmin()
        length, is_joined[nearest] = length + to_tree[nearest], True
        to_tree = np.minimum(to_tree, distances[nearest])
    return float(length)
