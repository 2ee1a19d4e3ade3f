"""Estimation of the heart's pose from the image alone, since a header may be a placeholder."""

from dataclasses import dataclass, replace

import numpy as np

from lvmesh.arrays import Floats, Voxels
from lvmesh.errors import NoVentricleError
from lvmesh.evidence.network import NetworkOutput, predict_evidence, run_network
from lvmesh.evidence.views import INSIDE_EPI, INSIDE_RV, LEVEL, LOCATOR_PIXEL_MM, Pose, compute_view_pixel_mm
from lvmesh.geometry.content import estimate_grey_range
from lvmesh.geometry.stack import Stack
from lvmesh.geometry.window import Window
from lvmesh.localisation.direction import is_base_first
from lvmesh.localisation.extent import find_best_run, score_slices
from lvmesh.localisation.septum import find_septum_from_maps
from lvmesh.model.networks import Networks

CANDIDATES = 3
MIN_HANDEDNESS_LOG_ODDS = 1.0
"""The minimum mean log-odds between two mirror images for the handedness to count as known."""
_REACH_MM = 55.0
"""No left ventricle reaches farther than this from its axis."""
_SMALLEST_SECTION_MM2 = 500.0
_SETTLED_RAD = np.radians(25)
_WIDER = 1.15


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    pose: Pose
    handedness_log_odds: float
    """The log-odds of `pose.handedness` against its mirror image."""

    @property
    def detected_handedness(self) -> int:
        """`pose.handedness`, or 0 if the image leaves it undecided."""
        return self.pose.handedness if self.handedness_log_odds >= MIN_HANDEDNESS_LOG_ODDS else 0


def find_pose(volume: Voxels, stack: Stack, networks: Networks, threads: int = 1) -> PoseEstimate:
    """Estimate the pose in a (slice, y, x) `volume`. The boundary network refines the locator's proposals."""

    def predict_pose(pose: Pose) -> NetworkOutput:
        return predict_evidence(volume[None], stack, [pose], networks, threads)

    candidates = [(pose, predict_pose(pose)) for pose in _propose_poses(volume, stack, networks)]
    candidates = [candidate for candidate in candidates if measure_sections_mm2(candidate[1], 0).any()]
    if not candidates:
        raise NoVentricleError.from_cause("nothing in it looks like one")
    proposed, output = max(candidates, key=lambda candidate: _score_candidate(candidate[1]))
    pose = refine_pose(proposed, output, 0, stack)
    if np.cos(pose.septum_rad - proposed.septum_rad) < np.cos(_SETTLED_RAD):
        output = predict_pose(pose)
        pose = refine_pose(pose, output, 0, stack)

    handedness_log_odds = 0.0
    if output.mirrored is not None:
        mirror_image = replace(pose, handedness=-pose.handedness)
        other = predict_pose(mirror_image)
        assert other.mirrored is not None
        weights = measure_sections_mm2(output, 0) + measure_sections_mm2(other, 0) + 1e-9
        handedness_log_odds = float(np.average((other.mirrored - output.mirrored)[0], weights=weights)) / 2
        if handedness_log_odds < 0:
            pose, output = refine_pose(mirror_image, other, 0, stack), other
        if _is_near_border(output):
            pose = replace(pose, pixel_mm=pose.pixel_mm * _WIDER)
    return PoseEstimate(pose, abs(handedness_log_odds))


def measure_sections_mm2(output: NetworkOutput, frame: int) -> Floats:
    """(slice,) areas within the epicardium, over the slices that form one ventricle."""
    presence = output.evidence.presence[frame, :, INSIDE_EPI]
    first, last = find_best_run(score_slices(presence))
    index = np.arange(len(presence))
    within = (index >= first) & (index <= last) & (presence > 0.5)
    return np.asarray(output.evidence.regions[0][frame, :, INSIDE_EPI] * within)


def estimate_septum_rad(output: NetworkOutput, frame: int) -> float | None:
    centres_mm = output.evidence.regions[1][frame, :, INSIDE_EPI]
    return find_septum_from_maps(output.right, frame, centres_mm, measure_sections_mm2(output, frame))


def refine_pose(pose: Pose, output: NetworkOutput, frame: int, stack: Stack) -> Pose:
    """Return `pose`, updated from the network's `output` for `frame`."""
    sections = measure_sections_mm2(output, frame)
    if not sections.any():
        return pose
    septum = estimate_septum_rad(output, frame)
    return Pose(
        np.average(output.evidence.regions[1][frame, :, INSIDE_EPI], axis=0, weights=sections),
        pose.septum_rad if septum is None else septum,
        pose.handedness,
        is_base_first(stack, sections, levels=output.levels[frame]),
        compute_view_pixel_mm(max(float(sections.max()), _SMALLEST_SECTION_MM2)),
    )


def _score_candidate(output: NetworkOutput) -> float:
    """Score a candidate by size and edge sharpness. A full stomach can be larger, but has a blurred edge."""
    sections, evidence = measure_sections_mm2(output, 0), output.evidence
    inside = evidence.inside[0, sections > 0]
    sharpness = np.square(inside).sum() / max(float(inside.sum()), 1.0)
    return float(np.sqrt(sections) @ evidence.presence[0, :, INSIDE_EPI] ** 2 * sharpness**4)


def _is_near_border(output: NetworkOutput) -> bool:
    """Return whether the right ventricle is within three pixels of the view's edge."""
    within = np.asarray(output.right.inside[0, :, 0].max(axis=0) > 0.5)
    return bool(within.sum() > within[3:-3, 3:-3].sum())


def _propose_poses(volume: Voxels, stack: Stack, networks: Networks) -> list[Pose]:
    """Return the locator's candidates. It is invariant to mirroring, so `handedness` is provisional."""
    field = Window.from_content(volume, stack.pixel_mm, LOCATOR_PIXEL_MM)
    air, max_grey = estimate_grey_range(volume)
    images = field.resample(volume, stack.pixel_mm, floor=air).clip(0, max_grey - air)
    maps, numbers = run_network(networks.locator, images, volume, stack, base_first=True)
    inside, levels = maps[:, INSIDE_EPI], numbers[:, LEVEL]
    inside *= (inside > 0.05) * (inside.max() > 0.3)
    x, y = np.meshgrid(field.get_coordinates_mm(0), field.get_coordinates_mm(1))
    blur = np.exp(-0.5 * np.square((x[0, :, None] - x[0]) / 15))
    poses: list[Pose] = []
    strongest = (blur @ inside.sum(axis=0) @ blur).max()
    while len(poses) < CANDIDATES:
        mass = inside.sum(axis=0)
        score = blur @ mass @ blur
        if score.max() <= 0.3 * strongest:
            break
        near = np.hypot(x - x.flat[score.argmax()], y - y.flat[score.argmax()]) < _REACH_MM
        sections = (inside * near).sum(axis=(1, 2)) * field.pixel_mm**2
        centre = np.array([np.average(axis, weights=mass * near) for axis in (x, y)])
        offsets = (x - centre[0]) + 1j * (y - centre[1])
        right_weights = np.tensordot(sections, maps[:, INSIDE_RV], 1) * (np.abs(offsets) < _REACH_MM + 10)
        septum_rad = float(np.angle((right_weights * offsets / np.abs(offsets).clip(1)).sum()))
        base_first = is_base_first(stack, sections * (sections > 0.1 * sections.max()), levels=levels)
        pixel_mm = compute_view_pixel_mm(max(float(sections.max()), _SMALLEST_SECTION_MM2))
        poses.append(Pose(centre, septum_rad, 1, base_first, pixel_mm))
        inside *= ~near
    return poses
