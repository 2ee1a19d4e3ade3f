"""The trained networks, run by ONNX Runtime."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lvmesh.arrays import Floats
from lvmesh.errors import ModelError

MAP_NAMES = ("endocardium", "epicardium", "right_ventricle")
NUMBER_NAMES = ("has_cavity", "has_wall", "level", "has_right_ventricle", "is_basal", "is_mirrored")
"""The outputs of a short-axis network. Graphs of model formats 1 to 3 have no names, and give a prefix."""
HEADS = ("acdc", "inclusive")
"""One output head for each labelling convention. `inclusive` counts the outflow tracts as cavity."""
HEAD_NUMBER_NAMES = tuple(
    f"{quantity}/{head}/{name}"
    for quantity in ("log_odds", "area_px")
    for head in HEADS
    for name in MAP_NAMES
)
"""Further numbers of a network with heads: each head's own presence and area of each map."""


@dataclass(frozen=True, eq=False)
class Network:
    """An ONNX graph. Its `lvmesh` metadata is a JSON object that names the output channels."""

    onnx: bytes

    def __call__(self, slices: Floats, **parameters: Floats) -> tuple[Floats, Floats]:
        """Map (n, channel, y, x) `slices` to (n, map, y, x) probabilities and (n, number) numbers."""
        inputs = {"slices": slices, **parameters}
        maps, numbers = self._session.run(
            None, {name: np.ascontiguousarray(value, np.float32) for name, value in inputs.items()}
        )
        return maps, numbers

    def load_session(self) -> None:
        """Load the graph now. Threads that all made the first call would each load it."""
        _ = self._session

    @cached_property
    def metadata(self) -> dict[str, Any]:
        if text := self._session.get_modelmeta().custom_metadata_map.get("lvmesh"):
            return dict(json.loads(text))
        return {"maps": MAP_NAMES, "numbers": NUMBER_NAMES[: self._session.get_outputs()[1].shape[1]]}

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # Windows has this second channel.
        options = onnxruntime.SessionOptions()
        # Callers give each thread a frame, which scales better, and gives one result on any number of cores.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        try:
            session = onnxruntime.InferenceSession(self.onnx, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise ModelError("The model is damaged: one of its networks cannot be read.") from error
        if [node.name for node in session.get_inputs()][:1] != ["slices"] or len(session.get_outputs()) != 2:
            raise ModelError("The model is damaged: one of its networks is not lvmesh's.")
        return session

    def get_convention_inputs(self, convention: str) -> dict[str, Floats]:
        """Return the graph inputs that select `convention`: the weight of each of `HEADS`."""
        conventions = self.metadata.get("conventions", {"default": None})
        if convention not in conventions:
            raise ModelError(f'The model has no convention "{convention}"; it has {", ".join(conventions)}.')
        return {} if conventions[convention] is None else {"head_weights": np.array(conventions[convention])}


@dataclass(frozen=True, eq=False)
class Networks:
    locator: Network
    """Finds the ventricle in the whole field of view."""
    boundary: Network
    """Segments it in a close view."""
    view_size: int
    """The width of that view in pixels."""

    @property
    def posed(self) -> bool:
        """Whether the boundary network expects the heart in one pose. Those of formats 1 and 2 accept any."""
        return "is_mirrored" in self.boundary.metadata["numbers"]
