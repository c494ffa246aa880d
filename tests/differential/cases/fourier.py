"""Complex tensors are built from real inputs and returned as their parts, so that the ONNX routes run too."""

import numpy as np
import tensorflow as tf

from tests.differential.draw import Custom, cases

PARTS = ("float32", "float32", "float64")


def pairs(draw, shape, dtype):
    return draw.array([*shape, 2], dtype)


def as_complex(x):
    return tf.complex(x[..., 0], x[..., 1])


def as_real(z):
    return tf.stack([tf.math.real(z), tf.math.imag(z)], -1)


def complex_dtype(dtype):
    return tf.as_dtype(np.result_type(dtype, np.complex64))


@cases("Complex")
def make_complex(draw):
    shape, dtype = draw.shape(), draw.choice(PARTS)
    inputs = [draw.array(draw.broadcastable(shape), dtype) for _ in range(2)]
    return Custom(lambda a, b: as_real(tf.raw_ops.Complex(real=a, imag=b, Tout=complex_dtype(dtype))), inputs)


@cases("Real", "Imag", "ComplexAbs", "Angle")
def part(draw):
    x = pairs(draw, draw.shape(), draw.choice(PARTS))
    if draw.chance(0.3):
        x = np.round(x) * x.dtype.type(draw.choice([1, 1e-30, 1e30]))
    name = "x" if draw.op == "ComplexAbs" else "input"
    return Custom(lambda x: getattr(tf.raw_ops, draw.op)(**{name: as_complex(x)}, Tout=x.dtype), [x])


@cases("Conj")
def conj(draw):
    return Custom(
        lambda x: as_real(tf.raw_ops.Conj(input=as_complex(x))), [pairs(draw, draw.shape(), draw.choice(PARTS))]
    )


@cases("ConjugateTranspose")
def conjugate_transpose(draw):
    x = pairs(draw, draw.shape(0, 3), draw.choice(PARTS))
    order = draw.index(draw.rng.permutation(x.ndim - 1))
    if draw.chance(0.2):
        return {"x": x[..., 0], "perm": order}
    return Custom(lambda x, order: as_real(tf.raw_ops.ConjugateTranspose(x=as_complex(x), perm=order)), [x, order])


def lengths_for(draw):
    axes = int(draw.op[-2]) if draw.op.endswith("D") else 1
    lengths = [draw.int(1, 9) for _ in range(axes)]
    if draw.chance(0.4):
        lengths[draw.int(0, axes - 1)] = draw.choice([draw.int(10, 700), 128, 256, 400, 1024, 2 * 257, 1543])
    return lengths


@cases("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
def fft(draw):
    x = pairs(draw, draw.shape(0, 2, 3) + lengths_for(draw), draw.choice(PARTS))
    return Custom(lambda x: as_real(getattr(tf.raw_ops, draw.op)(input=as_complex(x))), [x])


@cases("RFFT", "RFFT2D", "RFFT3D", "IRFFT", "IRFFT2D", "IRFFT3D")
def real_fft(draw):
    lengths, dtype, op = lengths_for(draw), draw.choice(PARTS), getattr(tf.raw_ops, draw.op)
    inverse = draw.op.startswith("I")
    least = [*lengths[:-1], lengths[-1] // 2 + 1] if inverse else lengths
    shape = draw.shape(0, 2, 3) + [size + draw.choice([0, 0, 1, 4]) for size in least]
    fft_length = draw.argument(lengths, "int32")
    if inverse:
        return Custom(
            lambda x, n: op(input=as_complex(x), fft_length=n, Treal=dtype), [pairs(draw, shape, dtype), fft_length]
        )
    return Custom(
        lambda x, n: as_real(op(input=x, fft_length=n, Tcomplex=complex_dtype(dtype))),
        [draw.array(shape, dtype), fft_length],
    )
