"""A problem file: a residual addition and an RMSNorm, fused. See docs/problems.md."""

import torch


def inputs(B: int = 256, D: int = 4096) -> tuple[torch.Tensor, ...]:
    return torch.randn(B, D), torch.randn(B, D), torch.randn(D)


def reference(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x + residual, weight.shape, weight)


def fused(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    total = (x + residual).float()
    scale = torch.linalg.vector_norm(total, dim=-1, keepdim=True).square() / total.shape[-1]
    return (total * (scale + torch.finfo(torch.float32).eps).rsqrt() * weight).to(x.dtype)


sides = {"compiled": torch.compile(reference), "fused": fused}
