from tests.differential.draw import cases


@cases("AudioSpectrogram")
def audio_spectrogram(draw):
    window = draw.choice([draw.int(2, 40), 64, 400, 480, 640])
    samples = draw.int(0, window) if draw.chance(0.1) else draw.int(window, 4 * window)
    return {
        "input": draw.array([samples, draw.int(1, 3)], low=-1, high=1),
        "window_size": window,
        "stride": draw.choice([draw.int(1, 2 * window), max(window // 2, 1), 160]),
        "magnitude_squared": draw.chance(),
    }


@cases("Mfcc")
def mfcc(draw):
    channels = draw.choice([40, draw.int(1, 50)])
    shape = [draw.int(1, 2), draw.int(0, 4), draw.choice([draw.int(2, 100), 129, 257, 513])]
    return {
        "spectrogram": draw.array(shape) ** 2 * draw.choice([1, 1, 1e-6, 1e4, 0]),
        "sample_rate": draw.argument(draw.choice([8000, 16000, 16000, 22050, 44100]), "int32"),
        "upper_frequency_limit": draw.choice([4000, 4000, 7600, draw.int(1000, 8000)]),
        "lower_frequency_limit": draw.choice([20, 0, 125, draw.int(0, 900)]),
        "filterbank_channel_count": channels,
        "dct_coefficient_count": draw.int(1, channels),
    }
