"""lvmesh finds both ventricles in cine cardiac MRI by adapting coupled surface meshes."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lvmesh.errors import (
    InputError,
    LvmeshError,
    MissingExtraError,
    ModelError,
    NoVentricleError,
    OutputError,
    StaleError,
)
from lvmesh.version import __version__

# ONNX Runtime reads this as it is imported; its own switch comes too late. Workers inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from lvmesh.atlas import build_atlas
    from lvmesh.cohort.run import batch
    from lvmesh.comparison import compare
    from lvmesh.evaluation.run import evaluate
    from lvmesh.fitting import fit
    from lvmesh.geometry.cine import Cine
    from lvmesh.measurements.measurements import Measurements
    from lvmesh.model.file import Model, load_model
    from lvmesh.options import Options
    from lvmesh.pipeline import segment
    from lvmesh.results import Result, load
    from lvmesh.results.volume_meshing import volume_mesh
    from lvmesh.tables import cohort_rows, curve_rows, segment_rows
    from lvmesh.training.build import train

# Loaded on first use, so that `lvmesh --help` does not wait for NumPy.
_MODULE_BY_NAME = {
    "Cine": "geometry.cine",
    "Measurements": "measurements.measurements",
    "Model": "model.file",
    "Options": "options",
    "Result": "results",
    "load": "results",
    "batch": "cohort.run",
    "build_atlas": "atlas",
    "cohort_rows": "tables",
    "compare": "comparison",
    "curve_rows": "tables",
    "segment_rows": "tables",
    "evaluate": "evaluation.run",
    "fit": "fitting",
    "load_model": "model.file",
    "segment": "pipeline",
    "train": "training.build",
    "volume_mesh": "results.volume_meshing",
}

__all__ = [
    "Cine", "InputError", "LvmeshError", "Measurements", "MissingExtraError", "Model", "ModelError",
    "NoVentricleError", "Options", "OutputError", "Result", "StaleError", "__version__", "batch",
    "build_atlas", "cohort_rows", "compare", "curve_rows", "evaluate", "fit", "load", "load_model",
    "segment", "segment_rows", "train", "volume_mesh",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'lvmesh' has no attribute {name!r}")
    return getattr(import_module(f"lvmesh.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
