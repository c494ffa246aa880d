"""Run a full-integer .tflite model, and get the very bytes that LiteRT's reference kernels give.

It writes int8.tflite and int8.onnx in the current folder. Making the model needs TensorFlow, and checking it LiteRT.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfgraph_import import import_graph, verify

keras.utils.set_random_seed(0)
images = np.random.default_rng(0).random((20, 1, 16, 16, 3), np.float32)
layers = [keras.layers.Conv2D(8, 3, activation="relu"), keras.layers.Flatten(), keras.layers.Dense(4, "softmax")]
converter = tf.lite.TFLiteConverter.from_keras_model(keras.Sequential([keras.Input((16, 16, 3), 1), *layers]))
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([image] for image in images)
converter.inference_input_type = converter.inference_output_type = tf.int8
Path("int8.tflite").write_bytes(converter.convert())

network = import_graph("int8.tflite")
(input_info,), (output_info,) = network.inputs.values(), network.outputs.values()
into, back = input_info.quantization, output_info.quantization
quantised = np.clip(np.round(images[0] / into.scales[0]) + into.zero_points[0], -128, 127).astype(np.int8)
(scores,) = network.run(quantised, backend="reference").values()
print("bytes:", scores, "probabilities:", (scores.astype(int) - back.zero_points[0]) * back.scales[0])

print("same as LiteRT:", bool(verify("int8.tflite", feeds=quantised, backend="reference")))
network.to_onnx("int8.onnx")
