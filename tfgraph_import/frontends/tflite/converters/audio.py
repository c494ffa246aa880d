"""The custom operators that speech models use for their features."""

from __future__ import annotations

from tfgraph_import.formats.flexbuffer import read_numbers
from tfgraph_import.frontends.tflite.call import Call
from tfgraph_import.frontends.tflite.registry import custom
from tfgraph_import.graph.graph import Value
from tfgraph_import.recipes import audio


def _integers(call: Call, *keys: str) -> list[int]:
    """LiteRT cuts off any fraction, even of a frequency, and takes a missing option as 0."""
    options = read_numbers(call.operator.custom_options, *keys)
    return [int(options.get(key, 0)) for key in keys]


@custom("AudioSpectrogram")
def spectrogram(samples: Value, *, call: Call) -> Value:
    size, stride, squared = _integers(call, "window_size", "stride", "magnitude_squared")
    return audio.spectrogram(samples, size, stride, bool(squared))


@custom("Mfcc")
def mfcc(power: Value, sample_rate: Value, *, call: Call) -> Value:
    low, high = _integers(call, "lower_frequency_limit", "upper_frequency_limit")
    channels, coefficients = _integers(call, "filterbank_channel_count", "dct_coefficient_count")
    return audio.mfcc(power, sample_rate, low, high, channels, coefficients)
