"""Audio features."""

from __future__ import annotations

from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.recipes import audio


@converter("AudioSpectrogram")
def audio_spectrogram(x: Value, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Value:
    return audio.spectrogram(x, window_size, stride, magnitude_squared)


@converter("Mfcc")
def mfcc(
    spectrogram: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Value:
    limits = lower_frequency_limit, upper_frequency_limit
    return audio.mfcc(spectrogram, sample_rate, *limits, filterbank_channel_count, dct_coefficient_count)
