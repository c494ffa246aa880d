"""Ops that resample images."""

from __future__ import annotations

from functools import partial

from tfgraph_import.frontends.tensorflow.data_format import Layout
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.graph import Value
from tfgraph_import.layers import image
from tfgraph_import.recipes.crop import crop_and_resize
from tfgraph_import.recipes.filtered_resize import scale_and_translate
from tfgraph_import.recipes.resize import resize
from tfgraph_import.recipes.warp import warp


def resize_images(
    method: str, x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return resize(x, size, method, align_corners, half_pixel_centers)


converter("ResizeNearestNeighbor")(partial(resize_images, "nearest"))
converter("ResizeBilinear")(partial(resize_images, "bilinear"))
converter("ResizeBicubic")(partial(resize_images, "bicubic"))


@converter("ResizeArea")
def resize_area(x: Value, size: Value, *, align_corners: bool = False) -> Value:
    return resize(x, size, "area", align_corners)


@converter("ScaleAndTranslate")
def resize_filtered(
    x: Value, size: Value, scales: Value, shifts: Value, *, kernel_type: str = "lanczos3", antialias: bool = True
) -> Value:
    return scale_and_translate(x, size, scales, shifts, kernel_type.lower(), antialias)


@converter("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", ignore=["dtype"])
def projective_transform(
    x: Value,
    transforms: Value,
    size: Value,
    fill: Value | None = None,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Value:
    return warp(x, transforms, size, interpolation.lower(), fill_mode.lower(), fill or constant(0, x.dtype))


@converter("DepthToSpace")
def depth_to_space(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    layout = Layout(data_format)
    return layout.back(image.depth_to_space(layout.to_last(x), block_size))


@converter("SpaceToDepth")
def space_to_depth(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    layout = Layout(data_format)
    return layout.back(image.space_to_depth(layout.to_last(x), block_size))


@converter("CropAndResize")
def crop_boxes(
    x: Value, boxes: Value, owners: Value, size: Value, *, method: str = "bilinear", extrapolation_value: float = 0.0
) -> Value:
    return crop_and_resize(x, boxes, owners, size, method, extrapolation_value)
