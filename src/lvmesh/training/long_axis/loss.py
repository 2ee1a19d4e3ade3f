"""The long-axis networks' architectures and their loss."""

import math

from torch import Tensor
from torch.nn import functional

from lvmesh.anatomy.long_axis_regions import BACKGROUND, LEFT_ATRIUM, LEFT_CAVITY, REGION_NAMES, VIEW_NAMES
from lvmesh.training.long_axis.fields import blur
from lvmesh.training.long_axis.samples import Batch
from lvmesh.training.network.optimisation import run_network
from lvmesh.training.network.unet import UNet

LOCATOR_CHANNELS = (16, 32, 48, 64, 64)
BOUNDARY_CHANNELS = (24, 48, 64, 96, 112)
_VIEW_WEIGHT = 0.15
_VALVE_WEIGHT, _VALVE_SIGMA_MM = 4.0, 4.0
"""The further weight of a pixel on a valve, where strain and the atrial volumes are decided."""


def create_network(channels: tuple[int, ...]) -> UNet:
    return UNet(channels, len(REGION_NAMES), len(VIEW_NAMES) + 1, input_count=1)


def compute_loss(network: UNet, batch: Batch) -> Tensor:
    """Cross-entropy and soft Dice of the regions, plus cross-entropy of the view class."""
    maps, views = run_network(network, batch.images)
    log_probabilities = maps.log_softmax(dim=1)
    regions = _complete_regions(batch, log_probabilities.detach())
    # Other planes are only rejected, so their regions count less.
    weights = 1 - 0.7 * batch.views[:, -1]
    ventricles, others = (
        blur(side.sum(dim=1, keepdim=True), _VALVE_SIGMA_MM * batch.mm)
        for side in (batch.regions[:, LEFT_CAVITY:LEFT_ATRIUM], batch.regions[:, LEFT_ATRIUM:])
    )
    pixel_weights = 1 + _VALVE_WEIGHT * 4 * (ventricles * others)[:, 0]
    cross_entropy = -(pixel_weights * (regions * log_probabilities).sum(dim=1)).mean(dim=(1, 2))
    predicted, expected = log_probabilities[:, 1:].exp(), regions[:, 1:]
    smoothing = 0.003 * maps[0, 0].numel()
    dice_loss = (predicted - expected).square().sum(dim=(2, 3)) / (
        (predicted.square() + expected.square()).sum(dim=(2, 3)) + smoothing
    )
    regions_loss = (weights * (2 * cross_entropy + dice_loss.mean(dim=1))).mean()
    return regions_loss + _VIEW_WEIGHT * functional.cross_entropy(views, batch.views)


def _complete_regions(batch: Batch, log_probabilities: Tensor) -> Tensor:
    """Share a real slice's background with its unlabelled atria and aorta, in the predicted proportions."""
    logits = log_probabilities.clone()
    logits[:, LEFT_CAVITY:LEFT_ATRIUM] = -math.inf
    shared = batch.regions[:, BACKGROUND, None] * logits.softmax(dim=1)
    shared[:, LEFT_CAVITY:LEFT_ATRIUM] = batch.regions[:, LEFT_CAVITY:LEFT_ATRIUM]
    return shared.lerp(batch.regions, batch.views.sum(dim=1)[:, None, None, None])
