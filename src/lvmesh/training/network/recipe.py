"""The recipe of the short-axis networks, from scratch or from a starting model."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from lvmesh.arrays import Progress
from lvmesh.evidence.views import POSED, VIEW_SIZE, Framing
from lvmesh.model.networks import Network, Networks
from lvmesh.training.network.augmentation import Augmentation, Augmenter
from lvmesh.training.network.heads import export_blended, load_weights
from lvmesh.training.network.loss import MAP_COUNT, NUMBER_COUNT, compute_loss
from lvmesh.training.network.optimisation import Schedule, optimise_network, run_network
from lvmesh.training.network.slice_bank import SliceBank
from lvmesh.training.network.unet import UNet
from lvmesh.training.scan import LabelledScan


@dataclass(frozen=True)
class Architecture:
    channels: tuple[int, ...]
    augmentation: Augmentation


LOCATOR = Architecture(
    (16, 32, 48, 64), Augmentation(Framing.from_size(VIEW_SIZE), (0.75, 1.6), 34, 1.0, 0.5)
)
BOUNDARY = Architecture((32, 64, 96, 128), Augmentation(POSED, (0.78, 1.22), 7, 0.06, 0.2))
_QUANTISATION_BATCHES, _QUANTISATION_BATCH_SIZE = 8, 16


@dataclass(frozen=True, eq=False)
class NetworkTrainer:
    """Trains networks on subsets of `scans`, which are resampled only once."""

    scans: Sequence[LabelledScan]
    start: Networks | None
    """Supplies the locator, which few scans would narrow, and labels for what `scans` leave unlabelled."""
    batch_size: int
    checkpoints: Path
    progress: Progress

    @cached_property
    def boundary_bank(self) -> SliceBank:
        return SliceBank(self.scans, self.start, whole_field=False)

    def train_locator(self, schedule: Schedule) -> Network:
        bank = SliceBank(self.scans, None, whole_field=True)
        unet = self.train_unet(LOCATOR, bank, {scan.group for scan in self.scans}, schedule, None)
        return self._export(unet, LOCATOR, bank)

    def train_boundary(self, groups: Collection[str], schedule: Schedule, initial: Network | None) -> Network:
        """Train on the scans of `groups`, from the weights of `initial` or else from random ones."""
        bank = self.boundary_bank
        return self._export(self.train_unet(BOUNDARY, bank, groups, schedule, initial), BOUNDARY, bank)

    def train_unet(
        self,
        architecture: Architecture,
        bank: SliceBank,
        groups: Collection[str],
        schedule: Schedule,
        initial: Network | None,
    ) -> UNet:
        torch.manual_seed(schedule.seed)
        unet = UNet(architecture.channels, MAP_COUNT, NUMBER_COUNT)
        if initial:
            load_weights(unet, initial)
        bank.select_groups(groups)
        augmenter = Augmenter(bank, architecture.augmentation, self.batch_size)

        def compute_batch_loss() -> Tensor:
            batch = augmenter.sample_batch()
            return compute_loss(*run_network(unet, batch.slices), batch, bank)

        checkpoint = self.get_checkpoint_path(architecture, groups, schedule, initial)
        optimise_network(unet, compute_batch_loss, schedule, checkpoint, self.progress)
        return unet

    def get_checkpoint_path(
        self, architecture: Architecture, groups: Collection[str], schedule: Schedule, initial: Network | None
    ) -> Path:
        """The name is a hash of all that decides the run, so other data or settings never resume it."""
        settings = (architecture, schedule.steps, schedule.rate, schedule.seed, self.batch_size)
        digest = hashlib.sha256(repr(settings).encode())
        for network in (initial, self.start.boundary if self.start else None):
            digest.update(network.onnx if network else b"none")
        for scan in self.scans:
            if scan.group in groups:
                digest.update(f"{scan.volume_hashes}{scan.follows_acdc}".encode() + scan.labels.tobytes())
                digest.update(b"" if scan.rough_right is None else scan.rough_right.tobytes())
        return self.checkpoints / f"{digest.hexdigest()[:16]}.npz"

    def _export(self, unet: UNet, architecture: Architecture, bank: SliceBank) -> Network:
        torch.manual_seed(0)
        augmenter = Augmenter(bank, architecture.augmentation, _QUANTISATION_BATCH_SIZE)
        batches = [augmenter.sample_batch().slices for _ in range(_QUANTISATION_BATCHES)]
        # The locator is given whole fields of view, of any size.
        return export_blended(
            unet, batches, separate_heads=bank.separate_heads, is_size_free=architecture is LOCATOR
        )
