"""Resizing and sampling. Region pooling is in torchvision, and not in PyTorch."""

from functools import partial

import torch
import torch.nn.functional as F

from ..case import Case
from ..provider import Function, require
from .table import Call, Tensor, converting, in_float32, maps

_sample = partial(F.grid_sample, align_corners=True)


@maps("_contrib_BilinearResize2D")
def _resize(case: Case) -> Function:
    size, aligns = case.out_shape[2:], case["align_corners"]
    return lambda x, like=None: F.interpolate(x, size, mode="bilinear", align_corners=aligns)


@maps("BilinearSampler")
def _sampler(case: Case) -> Call:
    # Autocast samples in float32 too.
    return Call(
        in_float32(case, _sample), converting(None, lambda grid: grid.movedim(1, -1).contiguous())
    )


def _affine_grid(case: Case) -> Function:
    size = (case.shape[0], 1, *case["target_shape"])
    return lambda matrices: F.affine_grid(matrices.view(-1, 2, 3), size, align_corners=True)


@maps("GridGenerator")
def _grid(case: Case) -> Function:
    require(case["transform_type"] == "affine", "PyTorch makes no grid from a flow")
    grid = _affine_grid(case)
    return lambda matrices: grid(matrices).movedim(-1, 1)


@maps("SpatialTransformer")
def _spatial_transformer(case: Case) -> Function:
    grid = _affine_grid(case)
    return in_float32(case, lambda x, matrices: _sample(x, grid(matrices)))


@maps("UpSampling")
def _upsampling(case: Case) -> Function:
    scale = case["scale"]
    if case["sample_type"] == "bilinear":
        return partial(F.conv_transpose2d, stride=scale, padding=scale // 2, groups=case.shape[1])
    enlarge = partial(F.interpolate, size=case.out_shape[2:])
    concatenates = case["multi_input_mode"] == "concat"

    def join(*images: Tensor) -> Tensor:
        first, *others = map(enlarge, images)
        return torch.cat([first, *others], 1) if concatenates else sum(others, first)

    return enlarge if len(case.inputs) == 1 else join
