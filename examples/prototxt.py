"""Import two text graphs, look at their layers, and run one."""

from pathlib import Path

import numpy as np

from tfgraph_import import import_graph

HERE = Path(__file__).parent

network = import_graph(HERE / "expand_dims_arm_nn.pbtxt", input_shapes={"x": (2, 3, 5)})
print(network.outputs["y"].shape)

network = import_graph(HERE / "mirror_pad.pbtxt")
for layer in network.layers:
    print(layer.name, layer.kind, layer.attributes, layer.outputs[0])
print(network.run(np.arange(1, 10).reshape(3, 3))["y"])
