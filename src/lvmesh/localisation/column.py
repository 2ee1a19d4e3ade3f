"""Selection of the candidate rings that form the ventricle: one per slice, from base to apex."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from lvmesh.arrays import Bools, Floats, Ints
from lvmesh.errors import NoVentricleError
from lvmesh.localisation.direction import is_level_increasing
from lvmesh.localisation.discs import ENDO_RATIO, EPI_RATIO, IS_VENTRICLE, RING_LEVEL, Rings
from lvmesh.localisation.extent import find_best_run, score_slices

MIN_SCORE = 1.9
"""The minimum sum of the selected rings' probabilities."""
_MIN_PROBABILITY, _HIGH_PROBABILITY = 0.12, 0.7


@dataclass(frozen=True, eq=False)
class Column:
    centres_mm: Floats
    """(slice, 2) in stack space."""
    radii_mm: Floats
    """(slice, surface)"""
    levels: Floats
    """(slice,) from the base (0) to the apex (1)."""
    probabilities: Floats
    """(slice,) the probability that the ring is the ventricle's; 0 in slices without one."""
    base_first: bool
    above_base: Bools
    """(slice,) the slices through the atrium or the aorta, and those beyond."""

    @property
    def is_detected(self) -> Bools:
        return self.probabilities > 0


def choose_column(rings: Rings, weights: Floats, slice_mm: Floats, excluded: Bools) -> Column:
    read, index = rings.descriptors @ weights, np.arange(len(slice_mm))
    chain = _link_rings(rings, read[..., IS_VENTRICLE], slice_mm, excluded)
    read = read[index, chain]
    ratios = np.exp(read[:, [ENDO_RATIO, EPI_RATIO]].clip([-0.4, 0.05], [0.4, 1.2]))
    radii = rings.radii_mm[index, chain, None] * ratios
    probabilities = expit(read[:, IS_VENTRICLE]) * (chain >= 0) * ~excluded
    first, last = find_best_run(
        score_slices(np.minimum(probabilities * 0.5 / _MIN_PROBABILITY, 1), excluded, gap_cost=0.6)
    )
    is_detected = (probabilities > _MIN_PROBABILITY) & (index >= first) & (index <= last)
    if is_detected.sum() < 2 or probabilities[is_detected].sum() < min(MIN_SCORE, 0.4 * len(is_detected)):
        raise NoVentricleError.from_cause("no column of bright discs lies in dark rings")

    base_first = is_level_increasing(
        read[is_detected, RING_LEVEL] - np.log(radii[is_detected, 1]), slice_mm[is_detected]
    )
    above = _find_atrial_slices(is_detected, probabilities, radii[:, 0], base_first)
    centres = rings.centres_mm[index, chain]
    return Column(
        centres, radii, read[:, RING_LEVEL], probabilities * is_detected * ~above, base_first, above
    )


def _link_rings(rings: Rings, log_odds: Floats, slice_mm: Floats, excluded: Bools) -> Ints:
    """Return the (slice,) index of the ring that continues the highest-scoring column, or −1."""
    probabilities = expit(log_odds) * ~excluded[:, None]

    def measure_axis_distance(index: int, ring: int) -> Floats:
        """(slice, ring) distances from one ring, in units that grow with the slices in between."""
        reach_mm = 8 + 0.2 * np.abs(slice_mm - slice_mm[index])[:, None]
        return np.asarray(
            np.linalg.norm(rings.centres_mm - rings.centres_mm[index, ring], axis=-1) / reach_mm
        )

    def score_seed(position: list[int]) -> float:
        column = (
            (probabilities * np.exp(-0.5 * np.square(measure_axis_distance(*position)))).max(axis=1).sum()
        )
        return float(column * np.sqrt(probabilities[tuple(position)]))

    seed, ring = max(np.argwhere(probabilities >= 0.1 * probabilities.max()).tolist(), key=score_seed)
    chain = np.full(len(slice_mm), -1)
    chain[seed] = ring
    for order in (range(seed + 1, len(chain)), range(seed - 1, -1, -1)):
        known = seed
        for index in order:
            off = measure_axis_distance(known, chain[known])[index]
            change = np.log(rings.radii_mm[index] / rings.radii_mm[known, chain[known]])
            # A probable ring of the same size may be far off if the patient moved between breath-holds.
            best = int((log_odds[index] - np.minimum(2 * off**2, 5 + off) - 4 * change**2).argmax())
            if off[best] < 1.8 or (
                off[best] < 5 and probabilities[index, best] > 0.6 and abs(change[best]) < 0.3
            ):
                chain[index] = best
                known = index if probabilities[index, best] > _MIN_PROBABILITY else known
    return chain


def _find_atrial_slices(
    is_detected: Bools, probabilities: Floats, radii_mm: Floats, base_first: bool
) -> Bools:
    """Return the (slice,) mask from an improbable, narrow ring upward: the atrium or the aorta."""
    order = np.flatnonzero(is_detected)[:: 1 if base_first else -1]
    above = np.zeros_like(is_detected)
    for position, index in enumerate(order[:-3]):
        if (
            probabilities[index] > _HIGH_PROBABILITY
            or radii_mm[index] > 0.9 * radii_mm[order[position + 1 :]].max()
        ):
            break
        above[np.s_[: index + 1] if base_first else np.s_[index:]] = True
    return above
