"""PyTorch to an 8-bit ONNX graph. The graph also carries the PyTorch weights by name, for fine-tuning."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from lvmesh.arrays import Floats
from lvmesh.model.networks import Network
from lvmesh.training.network.unet import UNet

_WEIGHT_PREFIX = "unet."


class _CalibrationReader:
    """The quantiser's interface to example inputs."""

    def __init__(self, examples: Iterable[Mapping[str, Tensor]]) -> None:
        self._examples = iter(examples)

    def get_next(self) -> dict[str, Floats] | None:
        return next(
            ({name: value.numpy() for name, value in inputs.items()} for inputs in self._examples), None
        )


def export_network(
    module: nn.Module,
    unet: UNet,
    examples: Sequence[Mapping[str, Tensor]],
    metadata: Mapping[str, Any],
    *,
    is_size_free: bool = False,
) -> Network:
    """Export `module`, which wraps `unet` and returns (maps, numbers). `metadata` names their channels.

    Each of `examples` holds the module's inputs by name, a batch of `slices` first. They set the range of
    each layer's 8 bits. The graph accepts only their image size, unless `is_size_free`.
    """
    model = _quantise_graph(_trace_module(module, examples[0], is_size_free), examples)
    # The exporter records source paths of the training machine, which a model must not contain.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    onnx.helper.set_model_props(model, {"lvmesh": json.dumps(metadata)})
    for name, value in unet.state_dict().items():
        stored = value.half() if value.ndim > 1 else value
        graph.initializer.append(onnx.numpy_helper.from_array(stored.numpy(), _WEIGHT_PREFIX + name))
    return Network(model.SerializeToString())


def read_weights(network: Network) -> dict[str, Tensor]:
    """Return the state dictionary of the `UNet` that `network` was exported from."""
    return {
        tensor.name.removeprefix(_WEIGHT_PREFIX): torch.from_numpy(onnx.numpy_helper.to_array(tensor).copy())
        for tensor in onnx.load_from_string(network.onnx).graph.initializer
        if tensor.name.startswith(_WEIGHT_PREFIX)
    }


def _trace_module(module: nn.Module, inputs: Mapping[str, Tensor], is_size_free: bool) -> onnx.ModelProto:
    """The exporter folds each batch normalisation into its convolution."""
    module = module.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    # A free image size makes tracing three times as slow.
    free_axes = dict.fromkeys((0, 2, 3) if is_size_free else (0,), torch.export.Dim.AUTO)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["maps", "numbers"],
            dynamic_shapes=(free_axes, *[None] * (len(inputs) - 1)),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def _quantise_graph(model: onnx.ModelProto, examples: Iterable[Mapping[str, Tensor]]) -> onnx.ModelProto:
    """Quantise the convolutions and the nodes between them."""
    nodes = model.graph.node
    downstream, upstream = set[str](), set[str]()
    for node in nodes:
        if node.op_type == "Conv" or downstream.intersection(node.input):
            downstream.update(node.output)
    for node in reversed(nodes):
        if node.op_type == "Conv" or upstream.intersection(node.output):
            upstream.update(node.input, node.output)
    # This mark says that the graph is optimised already, and spares users the quantiser's advice to do so.
    quantization.quant_utils.add_pre_process_metadata(model)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "network.onnx"
        quantization.quantize_static(
            model,
            path,
            _CalibrationReader(examples),
            op_types_to_quantize=["Conv", "Add", "Relu", "Concat", "Reshape", "Transpose"],
            nodes_to_exclude=[node.name for node in nodes if node.output[0] not in downstream & upstream],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # With weights of 7 bits, sums cannot saturate on processors without VNNI: all give one result.
            reduce_range=True,
        )
        return onnx.load(path)
