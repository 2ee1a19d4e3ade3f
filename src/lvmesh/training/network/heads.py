"""A short-axis network's two output heads: their initialisation, and their blending at inference."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from lvmesh.evidence import views
from lvmesh.model.networks import HEAD_NUMBER_NAMES, HEADS, MAP_NAMES, NUMBER_NAMES, Network
from lvmesh.training.network.export import export_network, read_weights
from lvmesh.training.network.loss import IS_BASAL, IS_MIRRORED, LEVEL, MAP_COUNT
from lvmesh.training.network.unet import SUBPIXEL_COUNT, UNet

CONVENTIONS = {"default": (0.25, 0.75), "acdc": (1.0, 0.0)}
"""The weight of each of `HEADS`. Most labs count the outflow tract, so the default is nearer to that head."""


class _BlendedHeads(nn.Module):
    """Outputs the maps of `MAP_NAMES`, and the numbers of `NUMBER_NAMES` and `HEAD_NUMBER_NAMES`."""

    def __init__(self, folded: UNet) -> None:
        super().__init__()
        self.folded = folded

    def forward(self, slices: Tensor, head_weights: Tensor) -> tuple[Tensor, Tensor]:
        maps, numbers = self.folded.compute_subpixel_logits(slices)
        log_odds = numbers[:, :MAP_COUNT]
        weighted = torch.unflatten(log_odds.sigmoid(), 1, (len(HEADS), -1)) * head_weights[:, None]
        presence = weighted.sum(dim=1)
        # In a slice that only one head counts, the contour is that head's.
        weights = (weighted / presence[:, None].clamp(min=1e-9))[..., None, None, None]
        by_head = torch.unflatten(maps, 1, (len(HEADS), len(MAP_NAMES), SUBPIXEL_COUNT))
        blended = functional.pixel_shuffle((by_head * weights).sum(dim=1).flatten(1, 2), 2)
        areas = SUBPIXEL_COUNT * maps[:, ::SUBPIXEL_COUNT].sigmoid().sum(dim=(2, 3))
        cavity, wall, right = presence.unbind(dim=1)
        named = [
            cavity,
            wall,
            numbers[:, LEVEL],
            right,
            numbers[:, IS_BASAL].sigmoid(),
            numbers[:, IS_MIRRORED],
        ]
        return blended.sigmoid(), torch.cat([torch.stack(named, dim=1), log_odds, areas], dim=1)


def export_blended(
    unet: UNet, batches: Iterable[Tensor], *, separate_heads: bool, is_size_free: bool
) -> Network:
    """Export `unet`. Without `separate_heads`, both heads learned one convention, which is the default."""
    conventions = CONVENTIONS if separate_heads else {"default": CONVENTIONS["default"]}
    examples = [
        {"slices": batch.cpu(), "head_weights": torch.tensor(CONVENTIONS["default"])} for batch in batches
    ]
    metadata = {"maps": MAP_NAMES, "numbers": NUMBER_NAMES + HEAD_NUMBER_NAMES, "conventions": conventions}
    return export_network(_BlendedHeads(unet), unet, examples, metadata, is_size_free=is_size_free)


def load_weights(unet: UNet, network: Network) -> None:
    """Initialise `unet` from `network`. The single head of model formats 1 to 3 is copied to both."""
    stored = read_weights(network)
    if "conventions" not in network.metadata:
        presence = [views.HAS_CAVITY, views.HAS_WALL, views.HAS_RV]
        rows = [*presence * len(HEADS), views.LEVEL, views.IS_BASAL, views.IS_MIRRORED]
        for kind in ("weight", "bias"):
            stored[f"maps.{kind}"] = torch.cat([stored[f"maps.{kind}"]] * len(HEADS))
            numbers = stored[f"numbers.{kind}"]
            # Formats 1 and 2 have only the first three numbers.
            stored[f"numbers.{kind}"] = torch.cat([numbers, torch.zeros_like(numbers)])[rows]
    unet.load_state_dict({name: stored.get(name, value) for name, value in unet.state_dict().items()})
