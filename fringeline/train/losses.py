"""WPD-Net's dynamic hybrid loss: on the image as printed, or on the circle, which has no seam."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def circular_mse(phase: Tensor, truth: Tensor) -> Tensor:
    """Mean squared distance between phasors, for each sample. Small errors give rad^2."""
    return (2 * torch.sin((phase - truth) / 2)).square().mean((1, 2, 3))


def circular_ssim(phase: Tensor, truth: Tensor) -> Tensor:
    """SSIM of the two phasor fields over 8 px windows, for each sample."""

    def mean(image: Tensor) -> Tensor:
        return functional.avg_pool2d(functional.avg_pool2d(image, 4), 2, stride=1)

    ar, ai, br, bi = mean(phase.cos()), mean(phase.sin()), mean(truth.cos()), mean(truth.sin())
    power, product = ar**2 + ai**2 + br**2 + bi**2, ar * br + ai * bi
    covariance = mean((phase - truth).cos()) - product
    c1, c2 = (0.01 * 2) ** 2, (0.03 * 2) ** 2  # a phasor's parts span 2
    ssim = (2 * product + c1) / (power + c1) * (2 * covariance + c2) / (2 - power + c2)
    return ssim.mean((1, 2, 3))


def hybrid_loss(phase: Tensor, truth: Tensor, alpha: float) -> Tensor:
    """Eq. 15 for each sample: (1 - alpha) MSE + alpha (1 - SSIM)."""
    mse = circular_mse(phase, truth)
    return (1 - alpha) * mse + alpha * (1 - circular_ssim(phase, truth)) if alpha else mse


def image_ssim(image: Tensor, truth: Tensor) -> Tensor:
    """Eq. 20 to 22 for each sample, on images from 0 to 1, in Gaussian windows of 11 px."""
    taps = torch.exp(-(torch.arange(-5, 6).to(image) ** 2) / (2 * 1.5**2))
    taps = (taps / taps.sum()).expand(5, 1, 1, -1)
    moments = torch.cat([image, truth, image**2, truth**2, image * truth], 1)
    for kernel in (taps, taps.mT):
        moments = functional.conv2d(moments, kernel, groups=5)
    a, b, aa, bb, ab = moments.split(1, 1)
    power, product, c1, c2 = a**2 + b**2, a * b, 0.01**2, 0.03**2
    ssim = (2 * product + c1) / (power + c1) * (2 * (ab - product) + c2) / (aa + bb - power + c2)
    mean: Tensor = ssim.mean((1, 2, 3))
    return mean


def image_hybrid_loss(wrapped: Tensor, truth: Tensor, alpha: float) -> Tensor:
    """Eq. 15 for each sample, on wrapped maps scaled to [0, 1]; the seam counts as an error."""
    image, target = (phase / math.tau + 0.5 for phase in (wrapped, truth))
    mse = (image - target).square().mean((1, 2, 3))
    return (1 - alpha) * mse + alpha * (1 - image_ssim(image, target)) if alpha else mse
