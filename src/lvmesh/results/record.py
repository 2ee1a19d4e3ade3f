"""`measurements.json`: the measurements, and the provenance needed to audit them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from lvmesh.formatting import STORED_DECIMALS
from lvmesh.measurements.reference_ranges import compute_ranges_digest, encode_ranges
from lvmesh.outputs.file_names import FORMAT
from lvmesh.readers import LongAxisStudy
from lvmesh.results.base import BaseResult
from lvmesh.results.corrections import to_json
from lvmesh.tracking.values import select_reference_view


def build_document(result: BaseResult) -> dict[str, Any]:
    origin, options = result.origin, result.options
    settings = {"features": origin.features, **asdict(options)}
    del settings["long_axis"]
    step_numbers = [number for number, step in enumerate(result.steps, start=1) for _ in step.corrections]
    sign_off_step = result.sign_off_step
    document = {
        "format": FORMAT,
        **asdict(result.measurements),
        "corrected": result.corrected,
        "corrections": [
            to_json(item.correction)
            | {"text": item.text, "step": number, "status": item.status, "replaced_by": item.replaced_by}
            | {"time": step.time, "reader": step.reader}
            for item, number, step in zip(
                result.correction_statuses, step_numbers, result.correction_steps, strict=True
            )
        ],
        "sign_off_reader": sign_off_step and sign_off_step.reader,
        "sign_off_time": sign_off_step and sign_off_step.time,
        "reference": {column: asdict(item) for column, item in result.reference_assessments.items()},
        "reference_ranges_digest": compute_ranges_digest(result.reference_ranges),
        "version": origin.version,
        "revision": result.revision,
        "settings": settings,
        "model_sha256": origin.model_sha256,
        "input": result.study.provenance,
        "given_labels": origin.given_labels,
        "corrected_frames": result.state.edited_frames,
        "views": _describe_views(result),
        "acquisition": _describe_acquisition(result),
        **(_describe_stack(result) if result.has_stack else {"mesh": None, "slices": []}),
    }
    rounded = {key: _round_floats(value) for key, value in document.items()}
    return rounded | {"reference_ranges": encode_ranges(result.reference_ranges)}


def _describe_acquisition(result: BaseResult) -> dict[str, Any]:
    header = result.study if isinstance(result.study, LongAxisStudy) else result.cine
    views = result.state.long_axis.views if result.state.long_axis else ()
    timing = result.cine if result.has_stack else select_reference_view(views)
    return {
        "whole_cycle": result.origin.cyclic,
        "cycle_ms": timing.cycle_ms,
        "height_cm": result.options.height_cm or header.height_cm,
        "weight_kg": result.options.weight_kg or header.weight_kg,
    }


def _describe_views(result: BaseResult) -> list[dict[str, Any]]:
    return [
        {
            "name": view.name,
            "input_index": view.source,
            "series": result.study.long_axis[view.source].series,
            "ed_frame": view.ed_frame,
            "es_frame": view.es_frame,
            "registered": view.to_heart is not None,
        }
        for view in (result.state.long_axis.views if result.state.long_axis else ())
    ]


def _describe_stack(result: BaseResult) -> dict[str, Any]:
    placement = result.heart.placement
    left, muscles = result.ventricle, result.muscles_in_mass
    areas_mm2 = (muscles.count_as_mass(left, result.frame_numbers) if muscles else left).region_areas_mm2
    areas = areas_mm2.round(1).astype(object)
    areas[np.isnan(areas_mm2)] = None
    septum_ras = placement.stack.to_patient[:3, :3] @ placement.axes[:, 0]
    return {
        "mesh": {
            "frames": result.frame_numbers,
            "base_first": placement.base_first,
            "septum_ras": septum_ras.tolist() if placement.is_septum_detected else None,
        },
        "slices": [
            {
                "position_mm": float(placement.stack.slice_mm[index]),
                "slab_mm": float(placement.stack.slab_mm[index]),
                "shift_mm": placement.shifts_mm[index].tolist(),
                "cavity_mm2": areas[0, :, index].tolist(),
                "myocardium_mm2": areas[1, :, index].tolist(),
            }
            for index in range(placement.stack.shape[0])
        ],
    }


def _round_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_round_floats(item) for item in value]
    if isinstance(value, float | np.floating):
        return round(float(value), STORED_DECIMALS)
    return value.item() if isinstance(value, np.generic) else value
