import numpy as np
import pytest
import tensorflow as tf

from tests.oracle import check, check_refused, floats


def features(audio, rate):
    power = tf.raw_ops.AudioSpectrogram(input=audio, window_size=640, stride=320, magnitude_squared=True)
    return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate, dct_coefficient_count=10)


def test_the_sample_rate_is_read_at_each_run():
    audio = floats(2000, 2)
    rates = [(audio, np.int32(rate)) for rate in (8000, 44100, 4000)]
    check(features, audio, np.int32(16000), also=[*rates, (audio[:100], np.int32(16000))])


@pytest.mark.parametrize(
    "audio", [np.sin(np.arange(2000) * 0.17), np.ones(2000), np.zeros(2000)], ids=["tone", "offset", "silence"]
)
def test_faint_frequencies_survive(audio):
    check(lambda x: features(x, 16000), np.float32(audio[:, None]))


def test_a_sample_rate_of_zero_is_refused():
    check_refused(features, floats(700, 1), np.int32(0), match="sample rate")


def test_a_lone_bin_on_the_upper_limit():
    def build(power, rate):
        return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate, lower_frequency_limit=108)

    check(build, np.full([1, 2, 10], 1e6, np.float32), np.int32(8000))
