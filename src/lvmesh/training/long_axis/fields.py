"""Random numbers and filters for batches of images, with fixed shapes and no host transfers."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def draw_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """Return (n, 1, 1, 1) values, one for each item of `batch`."""
    return low + (high - low) * torch.rand(len(batch), 1, 1, 1, device=batch.device)


def draw_log_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    return draw_uniform(batch, math.log(low), math.log(high)).exp()


def draw_flag(batch: Tensor, probability: float) -> Tensor:
    """Return (n, 1, 1, 1) values that are 1 with `probability`, and otherwise 0."""
    return (draw_uniform(batch, 0, 1) < probability).float()


def draw_noise(
    images: Tensor, cell_count: int, channel_count: int = 1, row_cell_count: int | None = None
) -> Tensor:
    """Return smooth noise of about unit variance at the size of `images`, `cell_count` cells across."""
    rows = _create_interpolation(images.shape[2], row_cell_count or cell_count, images.device)
    columns = _create_interpolation(images.shape[3], cell_count, images.device)
    coarse = torch.randn(len(images), channel_count, rows.shape[1], columns.shape[1], device=images.device)
    return rows @ coarse @ columns.T


def _create_interpolation(size: int, cell_count: int, device: torch.device) -> Tensor:
    positions = torch.linspace(0, cell_count, size, device=device)[:, None]
    weights = torch.exp(
        -1.5 * (positions - torch.arange(cell_count + 1, device=device)).square().clamp(max=14)
    )
    return functional.normalize(weights, dim=1)


def blur(images: Tensor, sigma: Tensor | float) -> Tensor:
    """Gaussian filter. `sigma` is in pixels: one number, or (n, 1, 1, 1)."""

    def create_kernel(size: int) -> Tensor:
        positions = torch.arange(size, device=images.device)
        # The limit keeps products out of the subnormal range, where processors are slow.
        return torch.softmax(
            (-0.5 * ((positions[:, None] - positions) / sigma).square()).clamp(min=-20), dim=-1
        )

    return create_kernel(images.shape[2]) @ images @ create_kernel(images.shape[3]).mT


def average_over_disc(images: Tensor, radius: Tensor) -> Tensor:
    """Mean filter with a disc of (n, 1, 1, 1) `radius` in pixels. It wraps around the border."""
    y, x = (torch.fft.fftfreq(size, 1 / size, device=images.device) for size in images.shape[2:])
    disc = (radius + 0.5 - torch.hypot(y[:, None], x)).clamp(0, 1)
    spectrum = torch.fft.rfft2(images) * torch.fft.rfft2(disc / disc.sum(dim=(2, 3), keepdim=True))
    filtered: Tensor = torch.fft.irfft2(spectrum, images.shape[2:])
    return filtered


def compute_weighted_mean(values: Tensor, weights: Tensor, norm: Tensor | None = None) -> Tensor:
    """Return the sum of `values` times `weights` over each image, divided by that of `norm` or `weights`."""
    total = (weights if norm is None else norm).sum(dim=(2, 3), keepdim=True)
    return (values * weights).sum(dim=(2, 3), keepdim=True) / (total + 1e-6)


def encode_labels(labels: Tensor, count: int) -> Tensor:
    """Return (n, 1, y, x) `labels` as (n, count, y, x) one-hot maps."""
    return (labels == torch.arange(count, device=labels.device)[:, None, None]).float()


def create_grid(shape: tuple[int, int], device: torch.device) -> Tensor:
    """Return (1, 2, y, x) coordinates x and y, in pixels from the image's centre."""
    y, x = (torch.arange(size, device=device) - (size - 1) / 2 for size in shape)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))[None]


def rotate(points: Tensor, angle_rad: Tensor) -> Tensor:
    """Rotate (n, 2, y, x) coordinates by (n, 1, 1, 1) angles."""
    x, y = points[:, :1], points[:, 1:]
    cosine, sine = angle_rad.cos(), angle_rad.sin()
    return torch.cat([cosine * x - sine * y, sine * x + cosine * y], dim=1)


def sample_at(images: Tensor, points: Tensor, padding: str = "border") -> Tensor:
    """Interpolate `images` at (n, 2, y, x) coordinates that run from -1 to 1 across them."""
    return functional.grid_sample(
        images, points.permute(0, 2, 3, 1), padding_mode=padding, align_corners=False
    )
