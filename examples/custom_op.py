"""Teach the importer an op of your own, from the layers that it has. It then runs and exports like any other."""

import numpy as np

from tfgraph_import import converter, import_graph, ops

GRAPH = b"""
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "SoftShrink" input: "x" attr { key: "threshold" value { f: 1.5 } } }
"""


@converter("SoftShrink")
def soft_shrink(x: ops.Value, *, threshold: float = 0.5) -> ops.Value:
    return x - ops.clip(x, -threshold, threshold)


network = import_graph(GRAPH, input_shapes={"x": ("length",)})
print(network.run(np.float32([-4, -1, 0, 1, 4]))["y"])
network.to_onnx("soft_shrink.onnx")
