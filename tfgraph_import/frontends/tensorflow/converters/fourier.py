"""Complex numbers and Fourier transforms."""

from __future__ import annotations

from functools import partial

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT64
from tfgraph_import.layers.binary import equal
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.complex import angle, conjugate, imag, magnitude, make_complex, real
from tfgraph_import.layers.fourier import fft, irfft, rfft
from tfgraph_import.layers.operands import as_value
from tfgraph_import.layers.shape import concat, reshape, vector
from tfgraph_import.recipes.shapes import permute

converter("Complex")(make_complex)
converter("Real")(real)
converter("Imag")(imag)
converter("ComplexAbs")(magnitude)
converter("Angle")(angle)
converter("Conj")(conjugate)
converter("ConjugateTranspose")(lambda x, order: conjugate(permute(x, order)))


def _complex_transform(axes: int, inverse: bool, z: Value) -> Value:
    return fft(z, axes, inverse)


def _real_transform(axes: int, inverse: bool, x: Value, fft_length: Value) -> Value:
    require_shape(fft_length.shape, [axes], "the shape of fft_length")
    lengths = reshape(vector(fft_length), [axes])
    result = (irfft if inverse else rfft)(x, lengths)
    # The ops only crop; tf.signal pads before them.
    needed = concat([lengths[:-1], lengths[-1:] // 2 + 1], 0) if inverse else lengths
    sizes = as_value(x.shape[-axes:], INT64)
    require((sizes >= needed) | equal(sizes, 0), f"the input of shape {list(x.shape)} is too short for fft_length")
    return result


for _axes, _suffix in enumerate(["", "2D", "3D"], 1):
    for _inverse, _prefix in (False, ""), (True, "I"):
        converter(f"{_prefix}FFT{_suffix}", ignore=["Tcomplex"])(partial(_complex_transform, _axes, _inverse))
        converter(f"{_prefix}RFFT{_suffix}", ignore=["Tcomplex", "Treal"])(partial(_real_transform, _axes, _inverse))
