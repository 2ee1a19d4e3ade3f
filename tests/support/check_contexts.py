"""Inputs of the quality checks, built from known meshes so that no network runs."""

from dataclasses import replace

import numpy as np

from lvmesh.anatomy.structures import LV
from lvmesh.measurements.chambers import measure_chamber
from lvmesh.measurements.left_ventricle import measure_left_ventricle
from lvmesh.measurements.phases import select_phases
from lvmesh.options import Options
from lvmesh.quality.checks import run_checks
from lvmesh.quality.context import ChamberContext, CheckContext, PhaseFrame
from lvmesh.quality.evidence import ChamberEvidence, compute_image_statistics


def build_context(heart, cine, excluded_slices=(), **fields):
    """Return the context of an uncorrected `heart` that has a mesh in every frame of `cine`."""
    frames = list(range(len(cine.voxels)))
    options = Options(phase="ed" if len(frames) == 1 else None)
    left_phases = select_phases(heart.left.region_volumes_ml[0], frames, None, None)
    measurements = measure_left_ventricle(heart.left, cine, frames, options, cyclic=True, phases=left_phases)
    phase_frames = {"ed": measurements.ed_frame, "es": measurements.es_frame}
    if heart.right:
        right = measure_chamber(heart.right, frames, len(frames), *phase_frames.values(), None)
        measurements = replace(measurements, right_ventricle=right)
    phases = tuple(
        PhaseFrame(phase, frame, frame) for phase, frame in phase_frames.items() if frame is not None
    )
    is_edited = np.zeros(cine.voxels.shape[:2], bool)
    return CheckContext(
        cine=cine,
        heart=heart,
        frame_numbers=frames,
        chambers=tuple(ChamberContext(item, phases, ChamberEvidence(), is_edited) for item in heart.chambers),
        measurements=measurements,
        is_excluded=np.isin(np.arange(cine.stack.shape[0]), excluded_slices),
        image=compute_image_statistics(cine, heart.left, phases[0].frame, phases[0].frame),
        **fields,
    )


def update_chamber(context, structure=LV, **changes):
    chambers = (
        replace(item, **changes) if item.name == structure.name else item for item in context.chambers
    )
    return replace(context, chambers=tuple(chambers))


def list_findings(context, kind=None):
    return [finding for finding in run_checks(context) if kind in (None, finding.kind)]


def list_codes(section):
    """Return the finding codes of `measurements`, or of one of its sections."""
    return [finding.code for finding in section.quality.doubts]
