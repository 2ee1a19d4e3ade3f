"""Showing a long-axis view to the networks: find the heart in the whole image, then segment it close up."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lvmesh.anatomy.long_axis_regions import (
    AORTIC_ROOT,
    BACKGROUND,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    MYOCARDIUM,
    REGION_NAMES,
    RIGHT_ATRIUM,
    RIGHT_CAVITY,
    VIEW_NAMES,
)
from lvmesh.arrays import Floats
from lvmesh.evidence.long_axis_framing import CLOSE_HEART_PIXELS, CLOSE_SHAPE, WHOLE_SIZE
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.geometry.sampling import interpolate_bilinear
from lvmesh.geometry.view import Resampler, View
from lvmesh.model.long_axis import LongAxisNetworks
from lvmesh.model.networks import Network

_PIXEL_RANGE_MM = (2.2, 4.5)
"""Of the locator's input. Within it, the input just holds the field of view."""
_FRAMING_IMAGE_COUNT = 6
_MIN_REGION_PIXELS = 2.0
_MIN_SIZE_FRACTION = 0.05
"""Of the left cavity's area, for the aortic root or the right atrium to count as shown."""
_END_DEVIATIONS = 1.9
"""A chamber ends this many standard deviations from its centroid."""
_MAX_WIDTH_PIXELS = 0.8 * CLOSE_SHAPE[1]
_WHITE_PERCENTILE = 99.0
_MEAN_GREY = 0.4
"""That of the training images."""
_EXPONENTS = np.geomspace(0.7, 1.4, 8, dtype=np.float32)
"""Within the range of the training images' own exponents."""
_MAX_FRAMES_SHOWN_TWICE = 8


@dataclass(frozen=True, eq=False)
class HeartLocation:
    window: View
    """In the view's mm, with the apex down and the septum at low x."""
    frame: int
    """The typical frame. Others are counted from it, so that it does not matter where a cine starts."""
    class_probabilities: Floats
    """(view + 1,) of `VIEW_NAMES`, then of any other plane."""
    cavity_mm2: float

    @property
    def name(self) -> str:
        return VIEW_NAMES[int(self.class_probabilities[:-1].argmax())]

    @property
    def confidence(self) -> float:
        """The probability that the plane runs through the mitral valve and the apex."""
        return float(1 - self.class_probabilities[-1])


@dataclass(frozen=True, eq=False)
class RegionMaps:
    window: View
    grey: Floats
    """(frame, y, x) from 0 to 1."""
    probabilities: Floats
    """(frame, region, y, x)"""
    uncertainties: Floats
    """(region,) the expected number of misclassified pixels, divided by the region's size."""


def locate_heart(view: LongAxisView, networks: LongAxisNetworks) -> HeartLocation | None:
    """Find and classify the heart in `view`. Return None if it has no left ventricle beside a left atrium."""
    frame = _select_typical_frame(view)
    floor = _estimate_floor(view, frame)
    images = view.voxels[[frame]].astype(np.float32) - floor
    size_mm = np.multiply(images.shape[:0:-1], view.pixel_mm)
    pixel_mm = float(np.clip(size_mm.max() / WHOLE_SIZE, *_PIXEL_RANGE_MM))
    window: View | None = View((size_mm - view.pixel_mm) / 2, np.eye(2), pixel_mm, (WHOLE_SIZE, WHOLE_SIZE))
    assert window is not None
    whole = _sample_window(images, view.pixel_mm, window)
    # The mean over all four rotations and both mirrorings does not depend on how the image is stored.
    rotated, _ = _run_both_mirrorings(networks.locator, np.stack([np.rot90(whole[0], k) for k in range(4)]))
    maps = np.mean([np.rot90(rotated[k], -k, axes=(1, 2)) for k in range(4)], axis=0)
    if (window := _frame_heart(maps, window)) is None:
        return None
    close, _ = _run_both_mirrorings(networks.boundary, _sample_window(images, view.pixel_mm, window))
    if (window := _frame_heart(close[0], window)) is None:
        return None
    # A flow artefact, or an outflow tract that enters the plane, can spoil any one frame.
    count = min(_FRAMING_IMAGE_COUNT, 2 * len(view.voxels))
    images = view.voxels.take(frame + np.arange(count) * len(view.voxels) // count, 0, mode="wrap")
    images = images.astype(np.float32) - floor
    all_maps, classes = _run_alternate_mirrorings(
        networks.boundary, _sample_window(images, view.pixel_mm, window)
    )
    maps = all_maps.mean(axis=0)
    cavity_mm2 = float(maps[LEFT_CAVITY].sum()) * window.pixel_mm**2
    window, probabilities = _frame_heart(maps, window), _restrict_classes(classes.mean(axis=0), maps)
    return HeartLocation(window, frame, probabilities, cavity_mm2) if window else None


def predict_regions(view: LongAxisView, location: HeartLocation, networks: LongAxisNetworks) -> RegionMaps:
    """Segment every frame of `view` in the window of `location`."""
    window, first = location.window, location.frame
    resample = Resampler(window, view.voxels.shape[1:], view.pixel_mm)
    grey = _normalise(resample(view.voxels, _estimate_floor(view, first)), first)
    is_cine = len(grey) > _MAX_FRAMES_SHOWN_TWICE
    if is_cine:
        maps, _ = _run_alternate_mirrorings(networks.boundary, grey, first)
    else:
        maps, _ = _run_both_mirrorings(networks.boundary, grey)
    regions = maps.swapaxes(0, 1)
    uncertainties = [np.minimum(region, 1 - region).sum() / max(region.sum(), 1e-9) for region in regions]
    if is_cine:
        _average_mirrorings(regions, cyclic=view.whole_cycle is True)
    return RegionMaps(window, grey, maps, np.array(uncertainties))


def _average_mirrorings(regions: Floats, *, cyclic: bool) -> None:
    """Remove the alternation between frames from (region, frame, y, x) maps, and keep slower motion."""
    identity = np.eye(regions.shape[1], dtype=np.float32)
    padded = np.pad(identity, ((2, 2), (0, 0)), "wrap" if cyclic else "reflect")
    weights = identity - np.diff(padded, 4, axis=0) / 16
    for region in regions:
        np.tensordot(weights, region, 1).clip(0, 1, out=region)


def _estimate_floor(view: LongAxisView, frame: int) -> float:
    return float(np.percentile(view.voxels[frame], 0.5))


def _restrict_classes(probabilities: Floats, maps: Floats) -> Floats:
    """A plane is only named after chambers that the (region, y, x) `maps` show. The total is unchanged."""
    sizes = np.square(maps).sum(axis=(1, 2))
    aorta, atrium = sizes[[AORTIC_ROOT, RIGHT_ATRIUM]] / (sizes[LEFT_CAVITY] + 1) / _MIN_SIZE_FRACTION
    # A four-chamber plane can graze the aortic root, but the other two planes miss the right atrium.
    named = probabilities[:-1] * np.minimum([1, aorta, atrium], 1) / [1 + atrium**2, 1 + atrium**2, 1] + 1e-9
    return np.append(named * probabilities[:-1].sum() / named.sum(), probabilities[-1])


def _select_typical_frame(view: LongAxisView) -> int:
    """Return the frame nearest to the mean of all, or the brighter of two, which is ED."""
    if len(view.voxels) <= 2:
        return int(view.voxels.mean(axis=(1, 2)).argmax())
    # All pixels count, so that the choice does not depend on how the image is stored.
    mean = view.voxels.mean(axis=0, dtype=np.float32)
    return int(np.argmin([np.square(image.astype(np.float32) - mean).sum() for image in view.voxels]))


def _sample_window(images: Floats, pixel_mm: tuple[float, float], window: View) -> Floats:
    """Linear interpolation, which is far quicker to set up than a `Resampler`. Outside the image is 0."""
    sigmas = 0.4 * np.sqrt(np.maximum(np.square(window.pixel_mm / np.array(pixel_mm[::-1])) - 1, 0))
    padded = np.pad(ndimage.gaussian_filter(images, (0, *sigmas)), ((0, 0), (1, 1), (1, 1)))
    x, y = (window.points_mm / pixel_mm + 1).T
    return _normalise(
        interpolate_bilinear(padded, np.arange(len(images))[:, None], x, y).reshape(-1, *window.shape)
    )


def _normalise(images: Floats, first: int = 0) -> Floats:
    white = max(float(np.percentile(images[:, ::3, ::3], _WHITE_PERCENTILE)), 1e-30)
    grey = np.asarray((images / white).clip(0, 1), np.float32)
    # Reconstructions compress the grey values by different amounts. This exponent undoes a power law.
    sample = np.roll(grey[:, ::3, ::3], -first, axis=0)[:: -(-len(grey) // _FRAMING_IMAGE_COUNT)].ravel()
    sample = sample[sample > 0]  # Padding is no tissue.
    means = (sample[:, None] ** _EXPONENTS).sum(axis=0) / max(len(sample), 1)
    return np.asarray(grey ** np.float32(np.interp(-_MEAN_GREY, -means, _EXPONENTS)))


def _run_both_mirrorings(network: Network, images: Floats) -> tuple[Floats, Floats]:
    maps, classes = network(images[:, None])
    mirrored_maps, mirrored_classes = network(images[:, None, :, ::-1])
    return (maps + mirrored_maps[..., ::-1]) / 2, (classes + mirrored_classes) / 2


def _run_alternate_mirrorings(network: Network, images: Floats, first: int = 0) -> tuple[Floats, Floats]:
    """Show `network` every other one of the (image, y, x) `images`, from `first` on, in mirror image."""
    maps = np.empty((len(images), len(REGION_NAMES), *images.shape[1:]), np.float32)
    classes = np.empty((len(images), len(VIEW_NAMES) + 1), np.float32)
    for index, image in enumerate(images):
        flip = np.s_[..., :: (-1) ** ((index - first) % len(images))]
        (maps[index][flip],), (classes[index],) = network(image[None, None][flip])
    return maps, classes


def _frame_heart(maps: Floats, window: View) -> View | None:
    """Return the close window for the heart that (region, y, x) `maps` show in `window`."""
    heart = 1 - maps[BACKGROUND]
    components, count = ndimage.label(heart > 0.25)
    if not count:
        return None
    sizes = np.bincount(components.ravel(), (maps[LEFT_CAVITY] * maps[LEFT_CAVITY]).ravel())
    is_heart = components == 1 + sizes[1:].argmax()
    # Squaring suppresses the faint responses that would pull the moments away.
    weights, points_mm = np.square(maps[:, is_heart]), window.points_mm[is_heart.ravel()]
    if min(weights[LEFT_CAVITY].sum(), weights[LEFT_ATRIUM].sum()) < _MIN_REGION_PIXELS:
        return None

    def compute_moments(values: Floats, regions: list[int]) -> tuple[float, float]:
        weight = weights[regions].sum(axis=0)
        mean = np.average(values, weights=weight)
        return float(mean), float(np.sqrt(np.average(np.square(values - mean), weights=weight)))

    cavity, atrium = (
        ndimage.uniform_filter(maps[region], 5)[is_heart] for region in (LEFT_CAVITY, LEFT_ATRIUM)
    )
    valve_mm = np.average(points_mm, axis=0, weights=np.square(cavity * atrium) + 1e-4 * weights[LEFT_ATRIUM])
    down = np.average(points_mm, axis=0, weights=weights[LEFT_CAVITY] + weights[MYOCARDIUM]) - valve_mm
    down /= max(np.linalg.norm(down), 1e-9)
    across = np.array([down[1], -down[0]])
    x_mm, y_mm = (points_mm - valve_mm) @ across, (points_mm - valve_mm) @ down
    apex_mm = np.dot(compute_moments(y_mm, [LEFT_CAVITY]), [1, _END_DEVIATIONS])
    roof_mm = np.dot(compute_moments(y_mm, [LEFT_ATRIUM]), [1, -_END_DEVIATIONS])
    middle_mm, deviation_mm = compute_moments(x_mm, list(range(LEFT_CAVITY, AORTIC_ROOT)))
    centre_mm = valve_mm + down * (apex_mm + roof_mm) / 2 + across * middle_mm
    pixel_mm = max(
        (apex_mm - roof_mm) / CLOSE_HEART_PIXELS, 2 * _END_DEVIATIONS * deviation_mm / _MAX_WIDTH_PIXELS, 0.05
    )
    # A two-chamber view has no septum. Its atrium then decides, so that a mirrored view gets the same window.
    septal = weights[[RIGHT_CAVITY, RIGHT_ATRIUM, AORTIC_ROOT]].sum(axis=0) + 0.1 * weights[LEFT_ATRIUM]
    return View(
        centre_mm, np.column_stack([-np.copysign(1, septal @ x_mm) * across, down]), pixel_mm, CLOSE_SHAPE
    )
