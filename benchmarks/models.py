"""Write the full-size models as cases: python -m benchmarks.models [FOLDER]."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from google.protobuf import text_format
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from benchmarks import architectures
from benchmarks.cases import DEFAULT_MODELS, Array, write_case


def freeze(model: Any) -> Any:
    spec = tf.TensorSpec(model.input_shape, model.inputs[0].dtype, name="input")
    return convert_variables_to_constants_v2(tf.function(lambda x: model(x)).get_concrete_function(spec))


def write_graph(folder: Path, model: Any, inputs: Array, *, as_text: bool = False) -> None:
    frozen = freeze(model)
    graph = frozen.graph.as_graph_def()
    path = folder / ("model.pbtxt" if as_text else "model.pb")
    path.write_bytes(text_format.MessageToBytes(graph) if as_text else graph.SerializeToString())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        answer = session.run(frozen.outputs[0].name, {"input:0": inputs[:1]})
    write_case(
        path,
        "pbtxt" if as_text else "graphdef",
        {"input": inputs[:1]},
        {frozen.outputs[0].op.name: answer},
        oracle="tf.compat.v1.Session",
    )


def write_saved_model(folder: Path, model: Any, inputs: Array) -> None:
    path = folder / "saved_model"
    model.export(path, verbose=False)
    loaded = tf.saved_model.load(path)
    answers = loaded.signatures["serving_default"](input=inputs[:1])
    write_case(
        path,
        "saved_model",
        {"input": inputs[:1]},
        {key: value.numpy() for key, value in answers.items()},
        signature="serving_default",
        oracle="tf.saved_model.load",
    )


def write_tflite(folder: Path, model: Any, inputs: Array, *, int8: bool = False) -> None:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([freeze(model)])
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample[None]] for sample in inputs)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    path = folder / "model.tflite"
    path.write_bytes(converter.convert())

    described = Interpreter(str(path))
    [source], [sink] = described.get_input_details(), described.get_output_details()
    feed = inputs[:1]
    if int8:
        scale, zero_point = source["quantization"]
        feed = np.clip(np.round(feed / scale) + zero_point, -128, 127).astype(np.int8)

    def answer(kernels: Any) -> Any:
        interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        interpreter.set_tensor(source["index"], feed)
        interpreter.invoke()
        return interpreter.get_tensor(sink["index"])

    expected = answer(OpResolverType.BUILTIN_REF)
    details: dict[str, Any] = {"oracle": "BUILTIN_REF"}
    if int8:
        # Optimised kernels round differently, so allow a multiple of what LiteRT's own differ by.
        optimised = (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        slack = 2 + 1.5 * max(float(np.abs(answer(kernels).astype(int) - expected).max()) for kernels in optimised)
        assert slack < expected.std(), f"a slack of {slack} would pass nearly any answer"
        details |= {"features": ["quantized"], "slack": [slack]}
    write_case(path, "tflite", {source["name"]: feed}, {sink["name"]: expected}, **details)


# Each architecture is written frozen, under its own name, and in these further forms.
OTHER_FORMS: dict[str, dict[str, Callable[[Path, Any, Array], None]]] = {
    "mobilenet_v2": {
        "_pbtxt": partial(write_graph, as_text=True),
        "_saved_model": write_saved_model,
        "_float_tflite": write_tflite,
        "_int8_tflite": partial(write_tflite, int8=True),
    },
    "lstm": {"_saved_model": write_saved_model},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_MODELS)
    parser.add_argument("--only", nargs="+", choices=architectures.ARCHITECTURES, default=architectures.ARCHITECTURES)
    args = parser.parse_args()
    for name in args.only:
        model, inputs = architectures.build(name)
        for suffix, write in {"": write_graph, **OTHER_FORMS.get(name, {})}.items():
            folder = args.folder / (name + suffix)
            folder.mkdir(parents=True, exist_ok=True)
            write(folder, model, inputs)
            print("wrote", folder, flush=True)


if __name__ == "__main__":
    main()
