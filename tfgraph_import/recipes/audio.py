"""Spectrograms and mel-frequency cepstral coefficients, as TensorFlow's audio ops define them."""

import math

import numpy as np

from tfgraph_import.errors import ModelError
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import constant
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import FLOAT32, FLOAT64, INT64
from tfgraph_import.layers.binary import equal, maximum, select
from tfgraph_import.layers.checks import require
from tfgraph_import.layers.complex import split_pairs
from tfgraph_import.layers.fourier import fourier
from tfgraph_import.layers.indexing import scatter
from tfgraph_import.layers.matmul import matmul
from tfgraph_import.layers.operands import as_value, check_rank
from tfgraph_import.layers.shape import arange, concat, expand_dims, full, reshape, transpose
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast, clip, unary
from tfgraph_import.limits import check_tensor_size

_SILENCE = 1e-12
"""The least energy of a mel channel, which keeps its logarithm finite."""


def _frames(signals: Value, size: int, stride: int) -> Value:
    """From [channels, samples] to [channels, frames, size]. Copying whole runs is much faster than single samples."""
    channels, samples = signals.shape
    run = math.gcd(size, stride)
    count = dims.maximum((samples - size) // stride + 1, 0)
    runs = reshape(signals[:, : samples // run * run], [channels, samples // run, run])
    places = expand_dims(arange(0, count) * (stride // run), 1) + arange(0, size // run)
    return reshape(gather(runs, places, 1, trusted=True), [channels, count, size])


def spectrogram(audio: Value, window_size: int, stride: int, squared: bool) -> Value:
    """From [samples, channels] to [channels, frames, frequencies], under a periodic Hann window."""
    check_rank(audio, 2, "the audio")
    if window_size < 2 or stride < 1:
        raise ModelError(f"window_size must be at least 2 and stride at least 1, not {window_size} and {stride}")
    check_tensor_size([window_size], FLOAT64.itemsize)
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window_size) / window_size)
    # In float32, rounding would swamp the faint frequencies of a pure tone, and Mfcc takes their logarithms.
    frames = _frames(cast(transpose(audio, [1, 0]), FLOAT64), window_size, stride) * window
    spectrum = fourier("rfft", expand_dims(frames, -1), [1 << (window_size - 1).bit_length()])
    real, imaginary = split_pairs(cast(spectrum, FLOAT32))
    power = real * real + imaginary * imaginary
    return power if squared else unary("sqrt", power)


def _mel_filters(bins: Dim, spacing: Value, low: float, high: float, channels: int) -> Value:
    """Triangles as [bins, channels + 2], for bins that are `spacing` hertz apart. The outer two columns are spare.

    Each bin is shared between the two channels whose peaks it lies between, so a run that computes this from its sample
    rate only does arithmetic on vectors.
    """
    mel_low, mel_high = (1127 * math.log1p(limit / 700) for limit in (low, high))
    width = (mel_high - mel_low) / (channels + 1)
    places = arange(0, bins, dtype=FLOAT64)
    hertz, used = places * spacing, places > low / spacing + 0.5
    positions = (unary("log", hertz / 700 + 1) * 1127 - mel_low) * cast(used, FLOAT64) / width
    below = clip(unary("floor", positions), 0, channels)
    share = positions - below
    # A bin on the upper limit weighs only a rounding error, but that shows in the logarithm of a channel with no other.
    residue = constant((mel_low + width * (channels + 1) - mel_high) / width)
    rest = select(equal(hertz, high) & used, residue, 1 - share)
    cells = cast(below, INT64) + arange(0, bins) * (channels + 2)
    shares = cast(concat([rest, share], 0), FLOAT32)
    filters = scatter("set", full([bins * (channels + 2)], 0, FLOAT32), concat([cells, cells + 1], 0), shares)
    return reshape(filters, [bins, channels + 2])


def mfcc(power: Value, sample_rate: Value, low: float, high: float, channels: int, coefficients: int) -> Value:
    """From a squared spectrogram. `low` and `high` bound the filter bank in hertz."""
    check_rank(power, 3, "the spectrogram")
    if not 0 <= low < high:
        raise ModelError(f"the frequency limits must rise from 0 or more, but are {low} and {high}")
    if not 0 < coefficients <= channels:
        raise ModelError(f"cannot take {coefficients} coefficients from {channels} filter bank channels")
    check_tensor_size([channels, coefficients], FLOAT64.itemsize)
    bins, rate = power.shape[2], cast(reshape(sample_rate, [1]), FLOAT64)
    require(as_value(bins) > 1, "the spectrogram must have at least 2 frequencies")
    require(rate > 0, "the sample rate must be positive")
    spacing = rate / (2 * (bins - 1))
    needed = cast(high / spacing, INT64) + 1
    filters = _mel_filters(bins, spacing, low, high, channels)
    energies = matmul(unary("sqrt", power[..., :needed]), filters[:needed])[..., 1:-1]
    turns = np.outer(np.arange(channels) + 0.5, np.arange(coefficients)) / channels
    cosines = constant(math.sqrt(2 / channels) * np.cos(np.pi * turns), FLOAT32)
    # TensorFlow gives zeros when the filter bank reaches past the last frequency.
    return matmul(unary("log", maximum(energies, _SILENCE)), cosines) * cast(needed <= bins, FLOAT32)
