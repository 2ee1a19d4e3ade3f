"""Shortening a command's start, in which imports would keep one core busy and the others idle."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lvmesh.options import Options

if TYPE_CHECKING:
    from lvmesh.model.file import Model
    from lvmesh.readers import Study


def import_nibabel() -> None:
    """Import nibabel without pydicom, which takes five times as long and serves only header extensions.

    Only the command does this, since a program that imports lvmesh may need those extensions.
    """
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]


def load_inputs(paths: Sequence[Path], options: Options, model_path: Path | None) -> tuple[Study, Model]:
    """Read the study and load the model concurrently. Inflating and ONNX Runtime release the GIL."""
    import_nibabel()
    import_module("onnxruntime")
    from lvmesh.model.file import load_model

    def load_sessions() -> Model:
        model = load_model(model_path)
        if model.networks:
            model.networks.locator.load_session()
            model.networks.boundary.load_session()
        return model

    with ThreadPoolExecutor(2) as pool:
        loading = pool.submit(load_sessions)
        from lvmesh.inputs import resolve_study

        # Not beside DICOM: an import can restore the warning filters that hide patient data.
        if all(str(path).lower().endswith(".nii.gz") for path in (*paths, *options.long_axis)):
            pool.submit(import_module, "lvmesh.pipeline")
        study = resolve_study(paths, options)
    return study, loading.result()
