"""Full-size Keras models with seeded weights whose outputs depend on their inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from benchmarks.cases import Array

Sampler = Callable[[np.random.Generator, int], Array]
VOCABULARY = 4000


def style_net() -> Any:
    def convolve(x: Any, filters: int, size: int, stride: int = 1) -> Any:
        margin = [size // 2] * 2
        x = keras.ops.pad(x, [[0, 0], margin, margin, [0, 0]], mode="reflect")
        return layers.Conv2D(filters, size, stride)(x)

    def block(x: Any, filters: int, size: int, stride: int = 1) -> Any:
        return InstanceNorm()(convolve(x, filters, size, stride))

    x = image = keras.Input((256, 256, 3), name="input")
    for filters, size, stride in [(32, 9, 1), (64, 3, 2), (128, 3, 2)]:
        x = layers.ReLU()(block(x, filters, size, stride))
    for _ in range(5):
        x = x + block(layers.ReLU()(block(x, 128, 3)), 128, 3)
    for filters in (64, 32):
        x = layers.ReLU()(block(layers.UpSampling2D()(x), filters, 3))
    return keras.Model(image, keras.ops.tanh(convolve(x, 3, 9)))


class InstanceNorm(layers.Layer):  # type: ignore[misc]
    """Written with tf.nn.moments, as the published style-transfer networks write it."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.gamma = self.add_weight(shape=shape[-1:], name="gamma")
        self.beta = self.add_weight(shape=shape[-1:], name="beta")

    def call(self, x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
        return self.gamma * ((x - mean) * tf.math.rsqrt(variance + 1e-3)) + self.beta


class Positions(layers.Layer):  # type: ignore[misc]
    def build(self, shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(shape=shape[1:], initializer="random_normal", name="table")

    def call(self, x: Any) -> Any:
        return x + self.table


def encoder(depth: int = 6, width: int = 384, heads: int = 6) -> Any:
    tokens = keras.Input((128,), dtype="int32", name="input")
    x = Positions()(layers.Embedding(VOCABULARY, width, keras.initializers.RandomNormal(stddev=1))(tokens))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(x)))
    return keras.Model(tokens, x)


def lstm() -> Any:
    frames = keras.Input((100, 80), name="input")
    x = layers.LSTM(256)(layers.LSTM(256, return_sequences=True)(frames))
    return keras.Model(frames, layers.Dense(32)(x))


def classifier(application: Callable[..., Any], side: int) -> Any:
    """Without the final softmax, which would hide errors in all but the top few classes."""
    image = keras.Input((side, side, 3), name="input")
    return keras.Model(image, application(weights=None, input_tensor=image, classifier_activation=None).output)


def pictures(side: int, low: float, high: float) -> Sampler:
    """Noise at several scales: white noise would pool to the same features for every picture."""

    def sample(random: np.random.Generator, count: int) -> Array:
        octaves = [random.normal(size=(count, cells, cells, 3)) for cells in (2, 7, 28, side)]
        mixed = sum(tf.image.resize(octave, (side, side)).numpy() for octave in octaves)
        return np.asarray(low + (high - low) * np.clip(mixed / 8 + 0.5, 0, 1), np.float32)

    return sample


ARCHITECTURES: dict[str, tuple[Callable[[], Any], Sampler]] = {
    "mobilenet_v2": (partial(classifier, keras.applications.MobileNetV2, 224), pictures(224, -1, 1)),
    "efficientnet_b0": (partial(classifier, keras.applications.EfficientNetB0, 224), pictures(224, 0, 255)),
    "resnet50": (partial(classifier, keras.applications.ResNet50, 224), pictures(224, -128, 128)),
    "inception_v3": (partial(classifier, keras.applications.InceptionV3, 299), pictures(299, -1, 1)),
    "style_net": (style_net, pictures(256, 0, 1)),
    "encoder": (encoder, lambda random, count: random.integers(VOCABULARY, size=(count, 128), dtype=np.int32)),
    "lstm": (lstm, lambda random, count: random.standard_normal((count, 100, 80), np.float32)),
}


def build(name: str) -> tuple[Any, Array]:
    """Return a model, and a batch of inputs like those that it was calibrated on."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    make, sample = ARCHITECTURES[name]
    model = make()
    vary_scales_and_offsets(model, random)
    calibrate_batch_norms(model, sample(random, 8))
    inputs = sample(random, 8)
    check_informative(name, model(inputs[:2]).numpy())
    return model, inputs


def vary_scales_and_offsets(model: Any, random: np.random.Generator) -> None:
    """Keras starts these at 1 and 0, where a converter that drops them would still be right."""
    # Mostly positive offsets keep a deep untrained network from amplifying rounding errors.
    ranges = {"gamma": (0.5, 1.0), "beta": (-0.2, 1.0), "bias": (-0.1, 0.1)}
    for weight in model.weights:
        if weight.name in ranges:
            weight.assign(random.uniform(*ranges[weight.name], weight.shape).astype(np.float32))


def calibrate_batch_norms(model: Any, batch: Array) -> None:
    """With the default moving statistics, activations shrink at each layer until any answer passes."""
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    for layer in model.layers:
        if isinstance(layer, layers.Dropout):
            layer.rate = 0.0
    if norms:
        model(batch, training=True)


def check_informative(name: str, outputs: Array) -> None:
    """`outputs` holds the answers for two different inputs."""
    peak = np.abs(outputs).max()
    assert 0.1 < peak < 100, f"{name}: the outputs vanish or explode (peak {peak:.3g})"
    assert np.mean(np.abs(outputs) > 0.99 * peak) < 0.1, f"{name}: the outputs saturate"
    assert np.abs(outputs[0] - outputs[1]).max() > 0.02 * peak, f"{name}: the outputs ignore the input"
