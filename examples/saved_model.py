"""Convert a SavedModel to ONNX, and run the file with ONNX Runtime alone.

It writes sentiment/ and sentiment.onnx in the current folder. Only making the model needs TensorFlow.
"""

import os

import keras
import numpy as np

from tfgraph_import import import_graph

keras.utils.set_random_seed(0)
words = keras.Input([None], dtype="int32", name="words")
score = keras.layers.Dense(1, "sigmoid")(keras.layers.LSTM(16)(keras.layers.Embedding(100, 8)(words)))
model = keras.Model(words, {"score": score})
model.export("sentiment", verbose=False)

network = import_graph("sentiment", input_shapes={"words": ("batch", "length")})
print(network.inputs["words"], "->", network.outputs["score"])
network.to_onnx("sentiment.onnx")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402 - it reads the variable above when it is imported

sentences = np.int32([[5, 17, 42], [8, 8, 99]])
(scores,) = onnxruntime.InferenceSession("sentiment.onnx").run(["score"], {"words": sentences})
print("same as Keras:", np.allclose(scores, model(sentences)["score"], atol=1e-6))
