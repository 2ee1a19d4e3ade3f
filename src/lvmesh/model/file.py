"""A model, and its file: a NumPy archive of plain arrays with a JSON manifest. Nothing in it is executed."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lvmesh.anatomy.right import RIGHT
from lvmesh.anatomy.rings import LEFT
from lvmesh.arrays import Voxels
from lvmesh.atomic import write_atomically
from lvmesh.errors import ModelError, OutputError
from lvmesh.model.appearance import Appearance
from lvmesh.model.arrays import check_appearance, check_motion, check_shape
from lvmesh.model.calibration import Calibration
from lvmesh.model.long_axis import LongAxisNetworks
from lvmesh.model.motion import MotionModel
from lvmesh.model.networks import Network, Networks
from lvmesh.model.shape import ShapeModel

FORMAT = 4
_FORMAT_1_VIEW_SIZE = 96
MAX_VIEW_SIZE = 512
MAX_BYTES = 200_000_000
_ARRAY_PARTS = {
    "shape": ShapeModel,
    "motion": MotionModel,
    "appearance": Appearance,
    "right_shape": ShapeModel,
}
_CHECKS: dict[type, Callable[[Any], None]] = {
    ShapeModel: check_shape,
    MotionModel: check_motion,
    Appearance: check_appearance,
}
_TEMPLATES = {"shape": LEFT, "right_shape": RIGHT}


@dataclass(frozen=True)
class TrainingRecord:
    """The data and the recipe that a model was trained with. It contains no patient identifier."""

    version: str
    description: str
    patients: int
    volume_hashes: tuple[str, ...]
    """One for each labelled frame, so that scoring a model on its own scans can be noticed."""
    recipe: dict[str, Any]
    fine_tuned_from: str | None = None
    """SHA-256 of the model whose networks were the start. None if trained from scratch."""


@dataclass(frozen=True, eq=False)
class Model:
    shape: ShapeModel
    motion: MotionModel | None
    appearance: Appearance | None
    networks: Networks | None
    record: TrainingRecord
    right_shape: ShapeModel | None = None
    """None before format 3, or if the training labels had no right ventricle: results then have none."""
    long_axis: LongAxisNetworks | None = None
    """None before format 4, or if none were trained: the bundled model's are then used."""
    calibration: Calibration | None = None
    """None before format 4, and without networks."""

    @cached_property
    def sha256(self) -> str:
        """The SHA-256 of the model's file."""
        return hashlib.sha256(self._to_bytes()).hexdigest()

    def save(self, path: Path | str) -> None:
        path = Path(path)
        check_replaceable(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, self._to_bytes())
        except OSError as error:
            raise OutputError(f"Cannot write the model to {path}: {error.strerror}.") from error

    def _to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {}
        for name in _ARRAY_PARTS:
            if part := getattr(self, name):
                members = (field.name for field in fields(part) if field.name != "template")
                arrays |= {f"{name}.{member}": getattr(part, member) for member in members}
        if self.networks:
            arrays |= {
                "networks.locator": np.frombuffer(self.networks.locator.onnx, np.uint8),
                "networks.boundary": np.frombuffer(self.networks.boundary.onnx, np.uint8),
                "networks.view_size": np.int32(self.networks.view_size),
            }
        for name, network in vars(self.long_axis).items() if self.long_axis else ():
            arrays[f"long_axis.{name}"] = np.frombuffer(network.onnx, np.uint8)
        manifest = {
            "lvmesh_model": FORMAT,
            "record": asdict(self.record),
            "calibration": msgspec.to_builtins(self.calibration),
            "arrays": list(arrays),
        }
        arrays = {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)} | arrays
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()


def check_replaceable(path: Path) -> None:
    """Raise `OutputError` if `path` exists and is not a model, so that a mistyped path overwrites no scan."""
    if path.is_dir() or (path.exists() and path.stat().st_size and not _has_manifest(path)):
        raise OutputError(f"{path} exists and is not an lvmesh model: choose another file.")


def _has_manifest(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(io.BytesIO(path.read_bytes()), "manifest.npy").exists()


def load_model(path: Path | str | None = None) -> Model:
    """Load the model at `path`, or by default the bundled one."""
    if path is None:
        return _load_bundled()
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is larger than {MAX_BYTES // 10**6} MB, so it is not an lvmesh model.")
        return _parse_model(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error


def get_basal_weights(model: Model, convention: str, structure_name: str) -> dict[str, float]:
    """Return the weights of the basal decision. A model of formats 1 to 3 uses the bundled model's."""
    calibration = model.calibration or _load_bundled().calibration
    assert calibration is not None
    return calibration.basal_weights[convention][structure_name]


def get_long_axis_networks(model: Model) -> LongAxisNetworks:
    """Return those of `model`, or else the bundled ones, which do not depend on any short-axis training."""
    networks = model.long_axis or _load_bundled().long_axis
    assert networks is not None
    return networks


@cache
def _load_bundled() -> Model:
    return _parse_model(
        (resources.files("lvmesh.model") / "bundled.lvmesh").read_bytes(), "The bundled model"
    )


def _parse_model(content: bytes, name: str) -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as listing:
            if sum(entry.file_size for entry in listing.infolist()) > MAX_BYTES:
                raise ValueError(f"the archive unpacks to more than {MAX_BYTES} bytes")
        with np.load(io.BytesIO(content)) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            if manifest["lvmesh_model"] > FORMAT:
                raise ModelError(
                    f"{name} has model format {manifest['lvmesh_model']}, newer than this lvmesh reads"
                    f" ({FORMAT}): upgrade lvmesh."
                )
            if missing := set(manifest.get("arrays", ())) - set(archive):
                raise ValueError(f"the arrays {missing} are missing")
            model = _assemble_model(dict(archive), manifest["record"])
            model = replace(
                model, calibration=msgspec.convert(manifest.get("calibration"), Calibration | None)
            )
    except ModelError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and JSON each have their own errors for damaged bytes
        raise ModelError(f"{name} is damaged, or is not an lvmesh model file.") from error
    vars(model)["sha256"] = hashlib.sha256(content).hexdigest()
    return model


def _assemble_model(arrays: dict[str, Any], record: dict[str, Any]) -> Model:
    def select_members(part: str) -> dict[str, Any]:
        return {
            key.removeprefix(f"{part}."): value for key, value in arrays.items() if key.startswith(f"{part}.")
        }

    for name, template in _TEMPLATES.items():
        if name == "shape" or select_members(name):
            arrays[f"{name}.template"] = template
    record["volume_hashes"] = tuple(map(str, record["volume_hashes"]))
    parts: dict[str, Any] = {
        name: kind(**select_members(name)) if select_members(name) else None
        for name, kind in _ARRAY_PARTS.items()
    }
    for part in filter(None, parts.values()):
        _CHECKS[type(part)](part)
    networks = _build_networks(**select_members("networks")) if select_members("networks") else None
    graphs = {name: Network(graph.tobytes()) for name, graph in select_members("long_axis").items()}
    long_axis = LongAxisNetworks(**graphs) if graphs else None
    return Model(**parts, networks=networks, record=TrainingRecord(**record), long_axis=long_axis)


def _build_networks(locator: Voxels, boundary: Voxels, view_size: int = _FORMAT_1_VIEW_SIZE) -> Networks:
    if not 0 < view_size <= MAX_VIEW_SIZE:
        raise ValueError(f"view_size must be between 1 and {MAX_VIEW_SIZE}, got {view_size}")
    return Networks(Network(locator.tobytes()), Network(boundary.tobytes()), int(view_size))
