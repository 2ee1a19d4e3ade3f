"""The scores of one labelled frame."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lvmesh.anatomy.heart import Heart
from lvmesh.anatomy.raster import draw_labels
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.arrays import Floats, Labels
from lvmesh.evaluation import metrics
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE, Stack
from lvmesh.measurements.volumes import count_label_volumes_ml
from lvmesh.training.scan import LabelledScan

STRUCTURE_LABELS = (CAVITY, MYOCARDIUM, RIGHT_VENTRICLE)
PREDICTIONS = "predictions"
"""The method name for labels from another tool."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The output of one method for the labelled frames of one scan."""

    method: str
    labels: Labels
    """(frame, slice, y, x)"""
    volumes_ml: Floats
    """(structure, frame), in the order of `STRUCTURE_LABELS`."""
    ventricle: Ventricle | None = None
    """None if the method failed, or produces only labels."""
    status: str = "ok"
    reason: str = ""
    predicts_right_ventricle: bool = False
    """Whether the method segments the right ventricle, so that a missing one scores as a failure."""

    @classmethod
    def from_heart(cls, method: str, heart: Heart) -> Self:
        right_ml = heart.right.region_volumes_ml[0] if heart.right else np.zeros(len(heart.left.mesh))
        return cls(
            method, draw_labels(heart), np.vstack([heart.left.region_volumes_ml, right_ml]), heart.left
        )

    @classmethod
    def from_labels(cls, method: str, labels: Labels, stack: Stack) -> Self:
        return cls(method, labels, count_label_volumes_ml(labels, stack, STRUCTURE_LABELS))

    @classmethod
    def from_failure(cls, method: str, scan: LabelledScan, reason: str) -> Self:
        """Return the empty outcome by which a failed `scan` is scored."""
        empty = np.zeros((len(scan.labelled_frames), *scan.cine.stack.shape), np.uint8)
        return cls(method, empty, np.zeros((len(STRUCTURE_LABELS), len(empty))), None, "failed", reason)


@dataclass(frozen=True)
class Case:
    """The scores of one labelled frame.

    A structure that the frame's reference labels omit is unlabelled, not absent, so its scores are None.
    Vertex distances are None for a method that has no mesh.
    """

    method: str
    scan: str
    patient: str
    frame: int
    phase: str
    status: str
    reason: str
    seen_in_training: bool
    cavity_dice: float
    myocardium_dice: float | None
    contour_mm: float
    cavity_hausdorff_mm: float
    myocardium_hausdorff_mm: float | None
    vertex_mean_mm: float | None
    vertex_sd_mm: float | None
    vertex_max_mm: float | None
    centre_error_mm: float
    cavity_ml: float
    true_cavity_ml: float
    myocardium_ml: float | None
    true_myocardium_ml: float | None
    right_dice: float | None
    right_hausdorff_mm: float | None
    right_ml: float | None
    true_right_ml: float | None

    def clear_right_ventricle(self) -> Case:
        return replace(self, right_dice=None, right_hausdorff_mm=None, right_ml=None, true_right_ml=None)


def score_outcome(scan: LabelledScan, outcome: Outcome, trained_on: frozenset[str]) -> list[Case]:
    """Return the scores of `outcome` in each labelled frame. `trained_on` has training volume hashes."""
    frames, stack, predicted_ml = scan.labelled_frames, scan.cine.stack, outcome.volumes_ml.tolist()
    references = scan.labels[frames]
    contour_ml = scan.contour_volumes_ml
    reference_ml = (
        count_label_volumes_ml(references, stack, STRUCTURE_LABELS) if contour_ml is None else contour_ml
    ).tolist()
    phases = (
        {int(np.argmin(reference_ml[0])): "ES", int(np.argmax(reference_ml[0])): "ED"}
        if len(frames) > 1
        else {0: scan.phase}
    )
    cases = []
    for index, (predicted, reference) in enumerate(zip(outcome.labels, references, strict=True)):
        cavity_masks, wall_masks, right_masks = (
            (predicted == label, reference == label) for label in STRUCTURE_LABELS
        )
        centre_mm, vertex_mm = (
            metrics.MISSING_DISTANCE_MM,
            _compute_vertex_distances_mm(outcome, index, reference),
        )
        if cavity_masks[0].any():
            centre_mm = float(
                np.linalg.norm(
                    np.subtract(*(metrics.compute_centroid_mm(mask, stack) for mask in cavity_masks))
                )
            )
        has_myocardium = wall_masks[1].any()
        has_right = outcome.predicts_right_ventricle and right_masks[1].any()
        cases.append(
            Case(
                method=outcome.method,
                scan=scan.name,
                patient=scan.patient,
                frame=frames[index],
                phase=phases.get(index) or "",
                status=outcome.status,
                reason=outcome.reason,
                seen_in_training=scan.volume_hashes[index] in trained_on,
                cavity_dice=metrics.compute_dice(*cavity_masks),
                myocardium_dice=metrics.compute_dice(*wall_masks) if has_myocardium else None,
                contour_mm=metrics.compute_contour_distance_mm(predicted, reference, stack),
                cavity_hausdorff_mm=metrics.compute_hausdorff_mm(*cavity_masks, stack),
                myocardium_hausdorff_mm=metrics.compute_hausdorff_mm(*wall_masks, stack)
                if has_myocardium
                else None,
                vertex_mean_mm=None if vertex_mm is None else float(vertex_mm.mean()),
                vertex_sd_mm=None if vertex_mm is None else float(vertex_mm.std()),
                vertex_max_mm=None if vertex_mm is None else float(vertex_mm.max()),
                centre_error_mm=centre_mm,
                cavity_ml=predicted_ml[0][index],
                true_cavity_ml=reference_ml[0][index],
                myocardium_ml=predicted_ml[1][index] if has_myocardium else None,
                true_myocardium_ml=reference_ml[1][index] if has_myocardium else None,
                right_dice=metrics.compute_dice(*right_masks) if has_right else None,
                right_hausdorff_mm=metrics.compute_hausdorff_mm(*right_masks, stack) if has_right else None,
                right_ml=predicted_ml[2][index] if has_right else None,
                true_right_ml=reference_ml[2][index] if has_right else None,
            )
        )
    return cases


def _compute_vertex_distances_mm(outcome: Outcome, frame: int, reference: Labels) -> Floats | None:
    if outcome.ventricle:
        return metrics.compute_vertex_distances_mm(outcome.ventricle, frame, reference)
    return None if outcome.method == PREDICTIONS else np.array([metrics.MISSING_DISTANCE_MM])
