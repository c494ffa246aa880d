import numpy as np

from tests.differential.draw import ANY, FLOATS, REALS, cases


def images(draw, dtype, largest):
    batch = 0 if draw.chance(0.04) else draw.int(1, 3)
    shape = [batch, draw.int(1, largest), draw.int(1, largest), draw.int(1, 7)]
    # Interpolation is in float32, where sums of huge integers that cancel depend on their order.
    bounds = (-5000, 5000) if "int" in dtype and draw.op != "ResizeNearestNeighbor" else ()
    return draw.array(shape, dtype, *bounds)


@cases("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
def resize(draw):
    x = images(draw, draw.choice(REALS + ("float32",) * 10), draw.choice([6, 12, 50]))
    size = [side * draw.int(1, 4) if draw.chance() else draw.int(1, 2 * side + 3) for side in x.shape[1:3]]
    modes = [{}, {"align_corners": True}] + [{"half_pixel_centers": True}] * (draw.op != "ResizeArea")
    return {"images": x, "size": draw.argument(size, "int32"), **draw.choice(modes)}


@cases("DepthToSpace", "SpaceToDepth")
def pixel_shuffle(draw):
    block = draw.int(2, 4)
    factors = [1, 1, 1, block * block] if draw.op == "DepthToSpace" else [1, block, block, 1]
    x = draw.array(np.multiply(draw.shape(4, 4, 3), factors), draw.choice(ANY))
    return {"input": x, "block_size": block}


@cases("CropAndResize")
def crop_and_resize(draw):
    x = images(draw, draw.choice(REALS + ("float32",) * 10), 12)
    count = draw.int(0, 6) if len(x) else 0
    boxes = draw.array([count, 4], "float32", -0.2, 1.2)
    return {
        "image": x,
        "boxes": draw.choice([boxes, boxes.clip(0, 1), np.round(boxes * 4) / 4]),
        "box_ind": draw.array([count], "int32", 0, max(len(x) - 1, 0)),
        "crop_size": draw.argument([draw.int(1, 8), draw.int(1, 8)], "int32"),
        "method": draw.choice(["bilinear", "nearest"]),
        "extrapolation_value": draw.choice([0.0, -1.5]),
    }


def colors(draw, lowest_rank, dtype):
    """Coarse values make greys and ties; others lie outside the range 0 to 1."""
    x = draw.array([*draw.shape(lowest_rank - 1, 4), 3], dtype, *draw.choice([(0, 1), (0, 1), (0, 255), (-1, 2)]))
    return np.round(x * 2) / 2 if draw.chance(0.3) else x


@cases("RGBToHSV", "HSVToRGB")
def color_space(draw):
    return {"images": colors(draw, 1, draw.choice(FLOATS))}


@cases("AdjustHue", "AdjustSaturation", "AdjustContrastv2")
def adjust(draw):
    name = {"AdjustHue": "delta", "AdjustSaturation": "scale", "AdjustContrastv2": "contrast_factor"}[draw.op]
    x = colors(draw, 3, "float32")
    if draw.op == "AdjustContrastv2":
        x = x[..., : draw.int(1, 3)]
    return {"images": x, name: draw.argument(draw.array([], "float32", -1.5, 2.5))}


@cases("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(draw):
    x = images(draw, draw.choice(["float32", "float32", "float64", "uint8", "int32"]), 7)
    transforms = draw.array([draw.choice([1, len(x)]), 8]) * np.float32([1, 1, 3, 1, 1, 3, 0.1, 0.1])
    # Quarters land on pixels, on the borders and halfway between.
    return {
        "images": x,
        "transforms": np.round(transforms * 4) / 4 if draw.chance() else transforms,
        "output_shape": draw.argument([draw.int(1, 8), draw.int(1, 8)], "int32"),
        "interpolation": draw.choice(["NEAREST", "BILINEAR"]),
        "fill_mode": draw.choice(["CONSTANT", "REFLECT", "WRAP", "NEAREST"]),
    } | ({"fill_value": draw.argument(draw.choice([0, 2.5]), "float32")} if draw.op.endswith("3") else {})
