"""Hand-built .tflite files, and LiteRT's answers for them."""

import re
import warnings
from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.routes import ROUTES, assert_same
from tfgraph_import import import_graph

_OPTIONS = {
    "Conv2D": "CONV_2D",
    "Conv3D": "CONV_3D CONV_3D_TRANSPOSE",
    "DepthwiseConv2D": "DEPTHWISE_CONV_2D",
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
}
OPTION_TABLES = {name.removesuffix("Options").upper(): name for name in vars(schema.BuiltinOptions)}
OPTION_TABLES |= {op.replace("_", ""): f"{name}Options" for name, ops in _OPTIONS.items() for op in ops.split()}
ENUMS = vars(schema.ActivationFunctionType) | vars(schema.TensorType) | vars(schema.Padding)
ENUMS |= vars(schema.MirrorPadMode) | vars(schema.LSTMKernelType)


class Kind(NamedTuple):
    """A dtype, with a scale and zero point or a list of each."""

    dtype: str
    scale: object = None
    zero: object = 0
    axis: int = 0


class Model:
    """A subgraph under construction. Tensors are indices. Results are stored with no shape, which LiteRT infers."""

    def __init__(self, parent=None):
        self.file = parent.file if parent else schema.ModelT(3, [], [], None, [schema.BufferT()], signatureDefs=[])
        self.graph = schema.SubGraphT([], [], [], [])
        self.index = len(self.file.subgraphs)
        self.file.subgraphs.append(self.graph)
        self.feeds = {}

    def tensor(self, kind, shape=(), name=None, **fields):
        kind = Kind(kind) if isinstance(kind, str) else kind
        name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor = schema.TensorT(list(shape), ENUMS[kind.dtype.upper()], name=name, **fields)
        if kind.scale is not None:
            scales = np.ravel(kind.scale).astype(np.float32)
            zeros = np.broadcast_to(kind.zero, scales.shape).astype(np.int64)
            tensor.quantization = schema.QuantizationParametersT(None, None, scales, zeros, 0, None, kind.axis)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, array, kind=None, name=None, dynamic=()):
        array = np.asarray(array)
        signature = [-1 if axis in dynamic else size for axis, size in enumerate(array.shape)] if dynamic else None
        index = self.tensor(kind or array.dtype.name, array.shape, name, shapeSignature=signature)
        self.graph.inputs.append(index)
        self.feeds[self.graph.tensors[index].name] = array
        return index

    def constant(self, array, kind=None, shape=None, **fields):
        array = np.asarray(array, np.int32 if isinstance(array, int | list | tuple) else None)
        self.file.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        buffer = len(self.file.buffers) - 1
        return self.tensor(kind or array.dtype.name, shape or array.shape, buffer=buffer, **fields)

    def op(self, op, inputs, *kinds, custom=None, intermediates=None, **options):
        """Gives the index of the result, or a list of them. A kind may also be the index of a tensor."""
        code = schema.BuiltinOperator.CUSTOM if custom is not None else getattr(schema.BuiltinOperator, op)
        version = 2 if op == "BROADCAST_TO" else 1
        self.file.operatorCodes.append(
            schema.OperatorCodeT(min(code, 127), None if custom is None else op, version, code)
        )
        outputs = [kind if isinstance(kind, int) else self.tensor(kind) for kind in kinds]
        operator = schema.OperatorT(len(self.file.operatorCodes) - 1, [-1 if x is None else x for x in inputs], outputs)
        operator.intermediates, operator.customOptions = intermediates, custom and list(custom)
        if options:
            table = OPTION_TABLES[op.replace("_", "")]
            fields = {
                re.sub("_(.)", lambda found: found[1].upper(), name): ENUMS.get(x, x) if isinstance(x, str) else x
                for name, x in options.items()
            }
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**fields)
        self.graph.operators.append(operator)
        return outputs[0] if len(outputs) == 1 else outputs

    def returning(self, *outputs):
        self.graph.outputs = [index for x in outputs for index in (x if isinstance(x, list) else [x])]
        return self

    def data(self):
        builder = _AligningBuilder(1024)
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def network(self, **options):
        return import_graph(self.data(), **options)


class _AligningBuilder(flatbuffers.Builder):
    def CreateNumpyVector(self, x):
        self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)


class LiteRt:
    """An interpreter that keeps its state from one call to the next."""

    def __init__(self, data, kernels="BUILTIN_REF"):
        with warnings.catch_warnings(action="ignore"):
            resolver = OpResolverType[kernels]
            self.interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver, num_threads=1)
        self.allocated = False

    def __call__(self, feeds):
        interpreter = self.interpreter
        inputs = {detail["name"]: detail for detail in interpreter.get_input_details()}
        if not self.allocated:
            for name, detail in inputs.items():
                if tuple(detail["shape"]) != feeds[name].shape:
                    interpreter.resize_tensor_input(detail["index"], feeds[name].shape)
            interpreter.allocate_tensors()
            self.allocated = True
        for name, detail in inputs.items():
            interpreter.set_tensor(detail["index"], feeds[name])
        interpreter.invoke()
        return {
            each["name"]: np.asarray(interpreter.get_tensor(each["index"])) for each in interpreter.get_output_details()
        }


def assert_matches(network, feeds, expected, slack=None, routes=tuple(ROUTES)):
    """`slack` gives, by output, the error allowed on ONNX Runtime: by default one step of 8 bits, or two of 16."""
    for route in routes:
        network.reset_state()
        results = ROUTES[route](network, feeds)
        for name, answer in expected.items():
            steps = answer.itemsize if network.outputs[name].quantization else 0
            allowed = 0 if route in ("reference", "net") else (slack or {}).get(name, steps)
            assert_within(results[name], answer, allowed, f"{name} on {route}")


def assert_within(actual, expected, allowed, where):
    if allowed and (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
        actual = np.where(np.abs(actual.astype(float) - expected) <= allowed, expected, actual)
    assert_same(actual, expected, where)


def check(model, **options):
    """Every route must give LiteRT's answer. Returns the network."""
    network = model.network(**options)
    assert_matches(network, model.feeds, LiteRt(model.data())(model.feeds))
    return network
