"""How each contender loads and runs a model. Timed processes load this file, so libraries are imported on use."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict

Feeds = dict[str, Any]
Run = Callable[[], Sequence[Any]]


class Job(TypedDict):
    contender: str
    model: str
    spec: dict[str, Any]  # the case's case.json
    scratch: str  # holds the feeds as in0.npy, in1.npy..., and receives the results


def tensor_name(name: str) -> str:
    return name if ":" in name else name + ":0"


def import_network(job: Job) -> Any:
    from tfgraph_import import import_graph

    spec = job["spec"]
    options = {key: spec[key] for key in ("input_shapes", "signature") if spec.get(key)}
    return import_graph(job["model"], inputs=list(spec["inputs"]), outputs=spec["outputs"], **options)


def load_ours(job: Job, feeds: Feeds, **options: str) -> Run:
    run = partial(import_network(job).run, feeds, **options)
    outputs = job["spec"]["outputs"]
    return lambda: list(map(run().__getitem__, outputs))


def load_onnx_file(job: Job, feeds: Feeds) -> Run:
    import onnxruntime

    session = onnxruntime.InferenceSession(job["model"], providers=["CPUExecutionProvider"])
    spelling = {tensor_name(port.name): port.name for port in session.get_inputs() + session.get_outputs()}
    outputs = [spelling[tensor_name(name)] for name in job["spec"]["outputs"]]
    return partial(session.run, outputs, {spelling[tensor_name(name)]: array for name, array in feeds.items()})


def load_exported(job: Job, feeds: Feeds) -> Run:
    """ONNX Runtime's own call on the network's ONNX file."""
    path = os.path.join(job["scratch"], "exported.onnx")
    import_network(job).to_onnx(path)
    return load_onnx_file({**job, "model": path}, feeds)


def load_tensorflow(job: Job, feeds: Feeds) -> Run:
    import tensorflow as tf

    spec, path = job["spec"], job["model"]
    if spec["oracle"] == "tf.saved_model.load":
        loaded = tf.saved_model.load(path)
        tensors = {name: tf.constant(array) for name, array in feeds.items()}

        def call() -> list[Any]:
            results = loaded.signatures[spec["signature"]](**tensors)
            return [results[name].numpy() for name in spec["outputs"]]

        return call

    session = tf.compat.v1.Session(graph=tf.Graph())
    names = {name: tensor_name(name) for name in [*feeds, *spec["outputs"]]}
    with session.graph.as_default():
        if spec["format"] == "saved_model":
            signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def[spec["signature"]]
            names = {key: info.name for key, info in [*signature.inputs.items(), *signature.outputs.items()]}
        elif spec["format"] == "checkpoint":
            tf.compat.v1.train.import_meta_graph(path, clear_devices=True).restore(session, path.removesuffix(".meta"))
        else:
            tf.import_graph_def(read_graph(tf.compat.v1.GraphDef(), path), name="")
    tensors = {key: session.graph.get_tensor_by_name(name) for key, name in names.items()}
    outputs = [tensors[name] for name in spec["outputs"]]
    return partial(session.run, outputs, {tensors[name]: array for name, array in feeds.items()})


def read_graph(message: Any, path: str) -> Any:
    with open(path, "rb") as file:
        content = file.read()
    if path.endswith(".pbtxt"):
        from google.protobuf import text_format

        return text_format.Parse(content, message)
    message.ParseFromString(content)
    return message


def cut_with_openvino(job: Job, feeds: Feeds) -> Any:
    """Only OpenVINO's front-end interface can start or end a graph at inner tensors."""
    import openvino

    frontend = openvino.frontend.FrontEndManager().load_by_framework("tf")
    source = frontend.load(job["model"])

    def place(name: str) -> Any:
        return source.get_place_by_tensor_name(name) or source.get_place_by_tensor_name(tensor_name(name))

    inputs = [place(name) for name in feeds]
    source.extract_subgraph(inputs, [place(name) for name in job["spec"]["outputs"]])
    for port, array in zip(inputs, feeds.values()):
        source.set_partial_shape(port, openvino.PartialShape(list(array.shape)))
        source.set_element_type(port, openvino.Type(array.dtype))
    return frontend.convert(source)


def load_openvino(job: Job, feeds: Feeds, *, static: bool = False) -> Run:
    import openvino

    def ports(available: Sequence[Any], names: Sequence[str]) -> list[int]:
        indices = {tensor_name(name): index for index, port in enumerate(available) for name in port.get_names()}
        return [indices[tensor_name(name)] for name in names]

    core, wanted = openvino.Core(), job["spec"]["outputs"]
    try:
        model = core.read_model(job["model"])
        inputs, outputs = ports(model.inputs, list(feeds)), ports(model.outputs, wanted)
        whole = (len(inputs), len(outputs)) == (len(model.inputs), len(model.outputs))
    except (KeyError, RuntimeError):
        whole = False
    if not whole:
        model = cut_with_openvino(job, feeds)
        inputs, outputs = ports(model.inputs, list(feeds)), ports(model.outputs, wanted)
    arrays = dict(zip(inputs, feeds.values()))
    if static:
        model.reshape({index: openvino.PartialShape(list(array.shape)) for index, array in arrays.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "CACHE_DIR": ""}
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def call() -> list[Any]:
        results = request.infer(arrays, share_inputs=True)
        return [results[index] for index in outputs]

    return call


def load_litert(job: Job, feeds: Feeds, *, threads: int | None = None) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    # The default op resolver applies XNNPACK.
    interpreter = Interpreter(job["model"], num_threads=threads or len(os.sched_getaffinity(0)))
    sources = {tensor["name"]: tensor["index"] for tensor in interpreter.get_input_details()}
    sinks = {tensor["name"]: tensor["index"] for tensor in interpreter.get_output_details()}
    if inner := set(job["spec"]["outputs"]) - sinks.keys():
        raise ValueError(f"LiteRT cannot stop at an inner tensor: {sorted(inner)}")
    inputs = [(sources[name], array) for name, array in feeds.items()]
    outputs = [sinks[name] for name in job["spec"]["outputs"]]
    for index, array in inputs:
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def call() -> list[Any]:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


LOADERS: dict[str, Callable[[Job, Feeds], Run]] = {
    "ours": load_ours,
    "reference": partial(load_ours, backend="reference"),
    "onnxruntime": load_exported,
    "onnx_file": load_onnx_file,
    "tensorflow": load_tensorflow,
    "openvino": load_openvino,
    "openvino_static": partial(load_openvino, static=True),
    "litert": load_litert,
    "litert_1_thread": partial(load_litert, threads=1),
}
