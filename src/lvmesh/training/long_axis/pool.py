"""Showing each rendered image several times, since on a CPU rendering costs as much as a training step."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lvmesh.training.long_axis.appearance import simulate_scanner
from lvmesh.training.long_axis.fields import create_grid, draw_flag
from lvmesh.training.long_axis.samples import Batch
from lvmesh.training.network.optimisation import CHECKPOINT_STEPS

_POOL_STEPS = CHECKPOINT_STEPS // 5
"""A pool ends at each checkpoint, so a resumed run draws the same images."""
_RENDER_COUNT = 6
"""Images rendered at a time, which fit in the processor's cache."""
_MAX_SHIFT_PIXELS = 4


@dataclass
class SamplePool:
    render: Callable[[int], Batch]
    batch_size: int
    use_count: int
    """How often each image is shown. With 1 there is no state, as a CUDA graph requires."""
    is_upright: bool
    """Whether the images must keep the apex down."""
    _pool: tuple[Tensor, ...] = ()
    _draw_count: int = 0

    def draw_batch(self) -> Batch:
        """Return images that are mirrored, shifted and scanned anew."""
        batch = self.render(self.batch_size) if self.use_count == 1 else self._take_batch()
        height, width = batch.images.shape[2:]
        points = create_grid((height, width), batch.images.device) * torch.cat(
            [
                1 - 2 * draw_flag(batch.mm, probability)
                for probability in (0.5, 0 if self.is_upright else 0.5)
            ],
            dim=1,
        )
        if not self.is_upright:
            points = points.lerp(points.flip(1), draw_flag(batch.mm, 0.5))
        points = points + (_MAX_SHIFT_PIXELS * (2 * torch.rand_like(points[..., :1, :1]) - 1)).round()
        grid = torch.stack([points[:, 0] * 2 / width, points[:, 1] * 2 / height], dim=-1)
        images, regions = (
            functional.grid_sample(maps, grid, "nearest", "reflection", align_corners=False)
            for maps in (batch.images, batch.regions)
        )
        return batch._replace(images=simulate_scanner(images, batch.mm), regions=regions)

    def _take_batch(self) -> Batch:
        if (step := self._draw_count % _POOL_STEPS) == 0:
            size = _POOL_STEPS * self.batch_size // self.use_count
            parts = [self.render(_RENDER_COUNT) for _ in range(-(-size // _RENDER_COUNT))]
            self._pool = tuple(torch.cat(tensors) for tensors in zip(*parts, strict=True))
        self._draw_count += 1
        indices = (step * self.batch_size + torch.arange(self.batch_size)) % len(self._pool[0])
        return Batch(*(tensor[indices] for tensor in self._pool))
