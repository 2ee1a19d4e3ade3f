"""The recipe of the long-axis networks: reslice whole hearts into real chests, train, and export."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from lvmesh.anatomy.long_axis_regions import REGION_NAMES, VIEW_NAMES
from lvmesh.arrays import Progress
from lvmesh.model.file import Model, load_model
from lvmesh.model.long_axis import LongAxisNetworks
from lvmesh.model.networks import Network
from lvmesh.training.long_axis.hearts import read_hearts
from lvmesh.training.long_axis.loss import BOUNDARY_CHANNELS, LOCATOR_CHANNELS, compute_loss, create_network
from lvmesh.training.long_axis.pool import SamplePool
from lvmesh.training.long_axis.real_slices import extract_slices
from lvmesh.training.long_axis.samples import Batch, SampleGenerator
from lvmesh.training.network.export import export_network, read_weights
from lvmesh.training.network.optimisation import Schedule, optimise_network, select_device
from lvmesh.training.network.unet import UNet
from lvmesh.training.scan import LabelledScan

DEFAULT_STEPS = 5000
_GPU_BATCH_SIZE, _CPU_BATCH_SIZE = 96, 12
_CPU_USE_COUNTS = {"locator": 8, "boundary": 4}
"""How often each rendered image is shown."""
_FINE_TUNING_RATE = 0.6
_CALIBRATION_BATCHES = 4


@dataclass(frozen=True)
class LongAxisTraining:
    whole_hearts: Path
    """A directory of isotropic volumes, X.nii.gz beside X_gt.nii.gz, with HVSMR's label values."""
    checkpoints: Path
    exclude: Sequence[str] = ()
    """Shell-style patterns for the volumes to leave out."""
    steps: int = DEFAULT_STEPS
    """Of the boundary network. The locator takes a third as many."""
    seed: int = 0
    fine_tune: bool = False
    """Start from the model's long-axis networks."""
    artefact_fractions: Sequence[float] = (0.4,)
    """Of the synthetic images that get a real artefact. The boundary network has one run for each, and takes
    the mean of their weights and its starting ones, which varies less. Several runs require `fine_tune`."""


def train_long_axis(
    model: Model, scans: Sequence[LabelledScan], training: LongAxisTraining, progress: Progress
) -> Model:
    """Return `model` with new long-axis networks. It labels the myocardium, and `scans` give real images."""
    hearts = read_hearts(training.whole_hearts, training.exclude, model, progress)
    slices = extract_slices(scans, training.seed)
    device = select_device()
    generator = SampleGenerator(hearts, slices, device, training.seed)
    is_gpu = device.type == "cuda"
    batch_size = _GPU_BATCH_SIZE if is_gpu else _CPU_BATCH_SIZE
    stage = {
        "hearts": len(hearts),
        "steps": training.steps,
        "batch_size": batch_size,
        "seed": training.seed,
        "artefact_fractions": list(training.artefact_fractions),
    }
    start = (model.long_axis or load_model().long_axis) if training.fine_tune else None
    # Other data or settings never resume a checkpoint.
    digest = hashlib.sha256(repr(stage).encode() + (start.boundary.onnx if start else b""))
    for array in (*slices, *(heart.regions for heart in hearts)):
        digest.update(array.tobytes())
    training.checkpoints.mkdir(parents=True, exist_ok=True)

    def initialise_unet(name: str) -> UNet:
        torch.manual_seed(training.seed)
        unet = create_network(BOUNDARY_CHANNELS if name == "boundary" else LOCATOR_CHANNELS)
        if start:
            unet.load_state_dict(read_weights(getattr(start, name)))
        return unet

    def train_unet(name: str, steps: int, render: Callable[[int], Batch], run: int = 0) -> UNet:
        unet = initialise_unet(name)
        pool = SamplePool(render, batch_size, 1 if is_gpu else _CPU_USE_COUNTS[name], name == "boundary")
        schedule = Schedule(f"long-axis {name}", steps, _FINE_TUNING_RATE if start else 1.0, training.seed)
        checkpoint = training.checkpoints / f"{digest.hexdigest()[:16]}-{name}-{run}.npz"
        optimise_network(unet, lambda: compute_loss(unet, pool.draw_batch()), schedule, checkpoint, progress)
        return unet

    renderers = [
        partial(generator.render_mixed_views, artefact_fraction=fraction)
        for fraction in training.artefact_fractions
    ]
    runs = [train_unet("boundary", training.steps, render, run) for run, render in enumerate(renderers)]
    if start:
        runs.append(initialise_unet("boundary"))
    boundary = export_long_axis(average_weights(runs), renderers[0], is_upright=True)
    unet = train_unet("locator", -(-training.steps // 3), generator.render_whole_views)
    locator = export_long_axis(unet, generator.render_whole_views, is_upright=False)
    earlier = {"fine_tuned_from": model.record.recipe.get("long_axis")} if start else {}
    record = replace(model.record, recipe=model.record.recipe | {"long_axis": stage | earlier})
    return replace(model, long_axis=LongAxisNetworks(locator, boundary), record=record)


def average_weights(unets: Sequence[UNet]) -> UNet:
    """Return the first of `unets` with the mean weights of all. They must have started from the same ones."""
    states = [unet.state_dict() for unet in unets]
    unets[0].load_state_dict({key: sum(state[key] for state in states) / len(states) for key in states[0]})
    return unets[0]


def export_long_axis(unet: UNet, render: Callable[[int], Batch], *, is_upright: bool) -> Network:
    """Export `unet` in 8 bits, which are calibrated on images from `render`."""
    pool = SamplePool(render, _CPU_BATCH_SIZE, 1, is_upright)
    torch.manual_seed(0)
    examples = [{"slices": pool.draw_batch().images.cpu()} for _ in range(_CALIBRATION_BATCHES)]
    metadata = {"maps": REGION_NAMES, "numbers": (*VIEW_NAMES, "other")}
    return export_network(_Probabilities(unet), unet, examples, metadata)


class _Probabilities(nn.Module):
    def __init__(self, unet: UNet) -> None:
        super().__init__()
        # Not `unet`, which prefixes the names of the stored weights.
        self.folded = unet

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        logits, classes = self.folded(slices)
        # ONNX Runtime's own softmax is slow on any axis but the last.
        odds = logits.clamp(-40, 40).exp()
        return odds / odds.sum(dim=1, keepdim=True), classes.softmax(dim=1)
