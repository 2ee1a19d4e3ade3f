"""Mapping the values of a label image to lvmesh's. Data sets differ, but the wall encloses the cavity."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from lvmesh.anatomy.structures import list_regions
from lvmesh.arrays import Bools, Floats, Ints, Labels, Voxels
from lvmesh.errors import InputError
from lvmesh.geometry.stack import BACKGROUND, CAVITY, MYOCARDIUM, RIGHT_VENTRICLE, Stack

MIN_ENCLOSED_FRACTION = 0.55
"""Of the cavity's border, the fraction that must adjoin the wall."""
PLACEHOLDER_WALL_MM = 8.0
MAX_SEPTUM_MM = 25.0
SEPTUM_MARGIN_MM = 3.0

type Pair = tuple[int | None, int | None]
"""The label values of the cavity and the wall, each None if it is unknown or absent."""


def standardise_labels(values: Voxels, *, cavity: int | None = None, myocardium: int | None = None) -> Labels:
    """Return (slice, y, x) or (frame, slice, y, x) unsigned `values` as the label values of `geometry.stack`.

    `cavity` and `myocardium` are inferred where they are None. Labels with no wall in any frame need
    `cavity`, because a single region could also be an epicardial mask. Frames may be numbered differently.
    """
    codes, code_values = _encode_as_bytes(values)
    frames = codes.reshape(-1, *codes.shape[-3:])
    requested = _find_code(code_values, cavity), _find_code(code_values, myocardium)
    borders = [_count_borders(_select_informative_slices(frame)) for frame in frames]
    labels = np.zeros_like(frames)
    for indices, pair in _group_frames(frames, borders, requested):
        group_borders = sum((borders[index] for index in indices[1:]), borders[indices[0]])
        present = _list_values(group_borders)
        if pair[0] not in present or pair[1] not in (None, *present):
            listing = ", ".join(map(str, sorted(code_values[present].tolist()))) or "none"
            raise InputError(
                f"The labels (values: {listing}) show no cavity inside a wall:"
                " state the cavity's value with --cavity-label, and any wall's with --myocardium-label."
            )
        table = _build_table(group_borders, *pair)
        for index in indices:
            # Most voxels are background, which stays 0.
            is_foreground = frames[index] > 0
            labels[index][is_foreground] = table[frames[index][is_foreground]]
    return labels.reshape(values.shape)


def is_labelled(frame: int, labels: Labels) -> bool:
    """Return whether the standard (slice, y, x) `labels` of `frame` contain a left ventricle.

    The wall is optional. Raises `InputError` for a wall with no cavity, or a cavity in one slice.
    """
    cavity_slice_count = np.count_nonzero((labels == CAVITY).any(axis=(1, 2)))
    if cavity_slice_count < 2 and (cavity_slice_count or (labels == MYOCARDIUM).any()):
        raise InputError(f"Frame {frame} needs a cavity in at least two slices, or no labels at all.")
    return bool(cavity_slice_count)


def find_wall_frames(labels: Labels) -> Bools:
    """Return (frame,) whether standard (frame, slice, y, x) `labels` contain myocardium."""
    return np.array([(frame == MYOCARDIUM).any() for frame in labels])


def add_placeholder_wall(labels: Labels, stack: Stack) -> Labels:
    """Return standard (frame, slice, y, x) `labels` with a wall around the cavity in frames that have none.

    The coupled mesh needs two surfaces. The wall reaches the right ventricle, as the septum does.
    """
    frames = np.flatnonzero(~find_wall_frames(labels))
    if not len(frames):
        return labels
    from scipy.ndimage import distance_transform_edt

    labels = labels.copy()
    for plane in (plane for frame in frames for plane in labels[frame] if (plane == CAVITY).any()):
        distance_mm = np.asarray(distance_transform_edt(plane != CAVITY, sampling=stack.pixel_mm[::-1]))
        septum_mm = distance_mm[plane == RIGHT_VENTRICLE].min(initial=np.inf)
        wall_mm = septum_mm + SEPTUM_MARGIN_MM if septum_mm < MAX_SEPTUM_MM else PLACEHOLDER_WALL_MM
        plane[(plane == BACKGROUND) & (distance_mm <= wall_mm)] = MYOCARDIUM
    return labels


def _encode_as_bytes(values: Voxels) -> tuple[Labels, Ints]:
    """Return `values` as uint8 codes, and (256,) the value of each. Values over 255 take unused codes."""
    code_values = np.arange(256)
    if values.dtype == np.uint8:
        return values, code_values
    present = np.flatnonzero(np.bincount(values.ravel()))
    large = present[present > 255]
    codes = np.setdiff1d(code_values[1:], present)[::-1][: len(large)]
    table = np.arange(present[-1] + 1).astype(np.uint8)
    table[large], code_values[codes] = codes, large
    return table[values], code_values


def _find_code(code_values: Ints, value: int | None) -> int | None:
    """Return the code of the label `value`, -1 if it has none, or None for None."""
    return None if value is None else int(max(np.flatnonzero(code_values == value), default=-1))


def _list_values(borders: Floats) -> list[int]:
    return [value for value in np.flatnonzero(borders.any(axis=1)).tolist() if value]


def _find_pair(frame: Labels, borders: Floats, requested: Pair) -> Pair | None:
    """Return the (cavity, wall) values of one `frame` that agree with `requested`, or None if it has none."""
    present = _list_values(borders)
    pairs = [
        (cavity, wall)
        for cavity, wall in permutations(present, 2)
        if requested[0] in (None, cavity) and requested[1] in (None, wall)
        if None not in requested or borders[cavity, wall] > MIN_ENCLOSED_FRACTION * borders[cavity].sum()
    ]
    # Papillary muscles are enclosed too, by the cavity, but they are far smaller.
    return max(
        pairs, key=lambda pair: np.count_nonzero(frame == pair[0]) if len(pairs) > 1 else 0, default=None
    )


def _group_frames(frames: Labels, borders: Sequence[Floats], requested: Pair) -> list[tuple[list[int], Pair]]:
    """Return (frame indices, (cavity, wall) values) for each numbering among `frames`.

    The reference numbering is that of the frame with the most values among those that have a wall.
    """
    pairs = [_find_pair(*arguments, requested) for arguments in zip(frames, borders, strict=True)]
    value_sets = [frozenset(_list_values(frame_borders)) for frame_borders in borders]
    reference = max(range(len(frames)), key=lambda index: (pairs[index] is not None, len(value_sets[index])))
    if (reference_pair := pairs[reference]) is None:
        return [(list(range(len(frames))), requested if requested[1] is None else (None, None))]
    cavity, wall = reference_pair
    groups = defaultdict(list)
    for index, (pair, present) in enumerate(zip(pairs, value_sets, strict=True)):
        is_subset = present <= value_sets[reference]
        if pair is None and {cavity, wall} <= present and not borders[index][cavity, wall]:
            raise InputError(
                f"Frame {index} is numbered differently from frame {reference}, and has no wall by which to "
                "identify its cavity: give each structure the same value in all frames."
            )
        if is_subset and (pair in (None, reference_pair) or wall not in present):
            groups[reference_pair, value_sets[reference]].append(index)
        else:
            groups[pair or (cavity, wall if wall in present else None), present].append(index)
    return [(indices, pair) for (pair, _), indices in groups.items()]


def _build_table(borders: Floats, cavity: int | None, myocardium: int | None) -> Labels:
    """Return (256,) the standard label of each value, by the `borders` that it shares with the two given."""
    table = np.zeros(256, np.uint8)
    table[cavity] = CAVITY
    if myocardium is not None:
        table[myocardium] = MYOCARDIUM
    # Structures other than the ventricles are not identified by geometry, so they have lvmesh's own values.
    for region in list_regions():
        if region.value > RIGHT_VENTRICLE and not table[region.value]:
            table[region.value] = region.value
    others = [value for value in _list_values(borders) if not table[value]]
    for value in others:
        # A papillary muscle counts as cavity, and a scar as wall.
        fraction = borders[value, cavity] / borders[value].sum()
        table[value] = (0, MYOCARDIUM, CAVITY)[int(np.digitize(fraction, [0.2, 0.6]))]
    # The right ventricle adjoins the wall. With no wall, it is identified only if it is the only other value.
    outside = [value for value in others if not table[value]]
    if myocardium is None and len(outside) == 1:
        table[outside] = RIGHT_VENTRICLE
    elif myocardium is not None and borders[outside, myocardium].any():
        table[outside[borders[outside, myocardium].argmax()]] = RIGHT_VENTRICLE
    return table


def _select_informative_slices(values: Labels) -> Labels:
    """Return the (n, y, x) slices in which two labels adjoin, or all slices if there is none.

    A cavity that was drawn without its wall does not show which label encloses which.
    """
    slices = values.reshape(-1, *values.shape[-2:])
    left, right = slices[..., 1:], slices[..., :-1]
    adjoin = ((left != right) & (left > 0) & (right > 0)).any(axis=(1, 2))
    return slices[adjoin] if adjoin.any() else slices


def _count_borders(values: Labels) -> Floats:
    """Return (256, 256) the number of in-plane pixel edges that each pair of values shares."""
    counts = np.zeros(256 * 256)
    for first, second in ((values[..., 1:], values[..., :-1]), (values[..., 1:, :], values[..., :-1, :])):
        differs = first != second
        counts += np.bincount(first[differs].astype(int) * 256 + second[differs], minlength=counts.size)
    return counts.reshape(256, 256) + counts.reshape(256, 256).T
