"""Running the short-axis networks on a scan."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

from lvmesh.arrays import Bools, Floats, Ints, Voxels
from lvmesh.evidence.frame_selection import (
    find_outlying_images,
    select_interpolated_frames,
    select_required_images,
)
from lvmesh.evidence.maps import Evidence
from lvmesh.evidence.views import (
    HAS_RV,
    INSIDE_ENDO,
    INSIDE_RV,
    IS_BASAL,
    IS_MIRRORED,
    LEVEL,
    Pose,
    find_neighbour_triplets,
    get_framing,
)
from lvmesh.geometry.content import estimate_grey_range, find_blank_slices
from lvmesh.geometry.stack import Stack
from lvmesh.geometry.view import Resampler
from lvmesh.model.networks import HEADS, NUMBER_NAMES, Network, Networks

_BATCH_SIZE = 2
"""Larger batches are no faster, and ONNX Runtime keeps their memory."""
_SLICE_BUDGET = 100
"""The number of images that test-time augmentation may bring a scan to."""
_AUGMENTATIONS = (
    # Scale, rotation in degrees, mirrored, slices reversed.
    (1.0, 0, False, False), (0.88, 0, False, True), (1.08, 8, False, True), (0.92, -8, True, False),
    (0.85, 10, False, False), (1.05, -10, False, False), (0.95, 5, True, True), (0.9, -5, False, True),
    (1.1, 3, True, False), (0.85, -12, False, False), (1.0, 14, False, True), (0.88, 6, True, True),
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """The boundary network's outputs, on the pixels of its view."""

    evidence: Evidence
    """The left ventricle's endocardium and epicardium."""
    right: Evidence
    """The right ventricle's one surface. Only the view of a posed network contains all of it."""
    levels: Floats
    """(frame, slice) 0 at the base and 1 at the apex."""
    basal: Floats | None
    """(frame, slice) the probability that the slice is the left ventricle's first, or lies above it."""
    mirrored: Floats | None
    """(frame, slice) the log-odds that the view is a mirror image."""
    detected_handedness: int = 0
    """The heart's handedness, as in `Placement`."""


def predict_evidence(
    voxels: Voxels,
    stack: Stack,
    poses: Sequence[Pose],
    networks: Networks,
    threads: int = 1,
    convention: str = "default",
) -> NetworkOutput:
    """Average the outputs over `poses`. All frames of (frame, slice, y, x) `voxels` use the same views."""
    predictor = _ImagePredictor(voxels, stack, poses, networks, convention)
    # Older networks do not give the numbers by which images are selected.
    interpolated = select_interpolated_frames(len(voxels) if predictor.has_heads else 0)
    is_interpolated = np.zeros(voxels.shape[:2], bool)
    is_interpolated[interpolated] = True
    predictor.predict_images(~is_interpolated, threads)
    if len(interpolated):
        predictor.interpolate_frames(interpolated)
        head_weights = networks.boundary.get_convention_inputs(convention)["head_weights"]
        log_odds, areas_mm2 = head_weights @ predictor.split_heads([INSIDE_ENDO, INSIDE_RV])
        is_required = np.zeros_like(is_interpolated)
        is_required[interpolated] = select_required_images(interpolated, log_odds, areas_mm2, stack.slab_mm)
        is_required[interpolated] |= find_outlying_images(interpolated, voxels)
        predictor.predict_images(is_required, threads)
        is_interpolated &= ~is_required
    return predictor.build_output(is_interpolated)


class _ImagePredictor:
    """Collects the boundary network's outputs for selected images of a scan, in the first pose's view."""

    def __init__(
        self, voxels: Voxels, stack: Stack, poses: Sequence[Pose], networks: Networks, convention: str
    ) -> None:
        self._voxels, self._stack, self._poses = voxels, stack, poses
        self._networks, self._convention = networks, convention
        self._views = main, *others = [pose.to_view(get_framing(networks)) for pose in poses]
        self._grey_range = estimate_grey_range(voxels.max(axis=0))
        self._to_views = [Resampler(view, stack.shape[1:], stack.pixel_mm) for view in self._views]
        self._to_main = [Resampler(main.transform_to_pixels(view), view.shape, (1.0, 1.0)) for view in others]
        # Beyond the field of a closer view, the others count in full.
        self._view_counts = 1 + sum(resample(np.ones((1, *main.shape))) for resample in self._to_main)
        self._is_area = np.array([name.startswith("area") for name in networks.boundary.metadata["numbers"]])
        self.has_heads = bool(self._is_area.any())
        self._left, self._right = (
            np.empty((*voxels.shape[:2], maps, *main.shape), np.float32) for maps in (2, 1)
        )
        self._numbers = np.empty((*voxels.shape[:2], len(self._is_area)), np.float32)

    def predict_images(self, is_selected: Bools, threads: int) -> None:
        """Run the network on the images that the (frame, slice) mask `is_selected` marks."""
        frames = np.flatnonzero(is_selected.any(axis=1))

        def predict_frame(frame: int) -> None:
            self._predict_slices(frame, np.flatnonzero(is_selected[frame]), max(threads // len(frames), 1))

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(predict_frame, frames))

    def interpolate_frames(self, frames: Ints) -> None:
        """Set the outputs of each of `frames` to the mean of its two neighbours'."""
        for frame, values in product(frames, (self._left, self._right, self._numbers)):
            np.add(values[frame - 1], values[frame + 1], out=values[frame])
            values[frame] /= 2

    def split_heads(self, maps: int | list[int]) -> Floats:
        """Return the heads' (frame, slice, head[, map]) log-odds and areas, stacked."""
        by_head = self._numbers[..., len(NUMBER_NAMES) :].reshape(*self._numbers.shape[:2], 2, len(HEADS), -1)
        return np.moveaxis(by_head[..., maps], 2, 0).copy()

    def build_output(self, is_interpolated: Bools) -> NetworkOutput:
        main, numbers, is_posed = self._views[0], self._numbers, self._networks.posed

        def build_evidence(inside: Floats, presence: Floats | None, index: int) -> Evidence:
            log_odds, areas_mm2 = self.split_heads(index) if self.has_heads else (None, None)
            grid = main.origin_mm, np.full(2, main.pixel_mm), main.axes
            return Evidence(inside, presence, *grid, log_odds, areas_mm2, is_interpolated.copy())

        return NetworkOutput(
            build_evidence(self._left, numbers[..., :LEVEL], INSIDE_ENDO),
            build_evidence(self._right, numbers[..., HAS_RV, None] if is_posed else None, INSIDE_RV),
            numbers[..., LEVEL],
            numbers[..., IS_BASAL] if is_posed else None,
            numbers[..., IS_MIRRORED] if is_posed else None,
        )

    def _predict_slices(self, frame: int, slices: Ints, threads: int) -> None:
        (air, peak), volume, outputs = self._grey_range, self._voxels[frame], []
        for pose, view, to_view in zip(self._poses, self._views, self._to_views, strict=True):
            maps, numbers = run_network(
                self._networks.boundary,
                to_view(volume, floor=air).clip(0, peak - air),
                volume,
                self._stack,
                base_first=pose.base_first,
                slices=slices,
                threads=threads,
                convention=self._convention,
            )
            numbers[:, self._is_area] *= view.pixel_mm**2
            outputs.append((maps, numbers))
        mean = outputs[0][0]
        if self._to_main:
            for (maps, _), resample in zip(outputs[1:], self._to_main, strict=True):
                mean += resample(maps.reshape(-1, *maps.shape[2:])).reshape(maps.shape)
            mean = (mean / self._view_counts).clip(0, 1)
        self._left[frame, slices], self._right[frame, slices] = mean[:, :INSIDE_RV], mean[:, INSIDE_RV:]
        self._numbers[frame, slices] = np.mean([numbers for _, numbers in outputs], axis=0)


def select_test_time_augmentations(pose: Pose, frames: int, slices: int) -> list[Pose]:
    """Return the poses for test-time augmentation: one for a cine, and several for a scan of few `frames`."""
    count = max(_SLICE_BUDGET // (frames * slices), 1)
    return [
        Pose(
            pose.centre_mm,
            pose.septum_rad + pose.handedness * np.radians(degrees),
            -pose.handedness if is_mirrored else pose.handedness,
            pose.base_first != is_reversed,
            pose.pixel_mm * scale,
        )
        for scale, degrees, is_mirrored, is_reversed in _AUGMENTATIONS[:count]
    ]


def run_network(
    network: Network,
    images: Floats,
    volume: Voxels,
    stack: Stack,
    *,
    base_first: bool,
    slices: Ints | slice = slice(None),
    threads: int = 1,
    convention: str = "default",
) -> tuple[Floats, Floats]:
    """Return the maps and numbers of `slices` of the (slice, y, x) `images` of `volume`."""
    triplets = find_neighbour_triplets(stack.slice_mm)[slices, :: 1 if base_first else -1]
    # A blank slice is treated as the end of the stack.
    triplets = np.where(find_blank_slices(volume)[triplets], triplets[:, 1:2], triplets)
    batch = (images / max(2 * float(images.mean()), 1e-30))[triplets]
    parameters = network.get_convention_inputs(convention)

    def run_batch(inputs: Floats) -> tuple[Floats, Floats]:
        return network(inputs, **parameters)

    parts = np.array_split(batch, -(-len(batch) // _BATCH_SIZE))
    with ThreadPoolExecutor(threads) as pool:
        maps, numbers = zip(*(map if threads == 1 else pool.map)(run_batch, parts), strict=True)
    return np.concatenate(maps), np.concatenate(numbers)
