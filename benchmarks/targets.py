"""What is measured, on which models, beside whom, and the goal of each comparison."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from benchmarks import measures
from benchmarks.measures import Sample, Trial

CNNS = ("mobilenet_v2", "efficientnet_b0", "resnet50", "inception_v3", "style_net")
FROZEN = (*CNNS, "encoder", "lstm")
SAVED_MODELS = ("mobilenet_v2_saved_model", "lstm_saved_model")
TFLITE = ("mobilenet_v2_float_tflite", "mobilenet_v2_int8_tflite")

# A peer with two sensible set-ups enters with both, and the quicker one counts.
RUNTIMES = ("tensorflow", "openvino", "openvino_static")
LITERT = ("litert", "litert_1_thread")
CONVERTERS = ("openvino", "tf2onnx")


@dataclass(frozen=True)
class Comparison:
    target: str
    title: str
    measure: Callable[[Trial], Sample]
    models: tuple[str, ...]
    peers: tuple[str, ...]
    speedup_goal: float | None = None  # for the geometric mean of the best peer's time over ours
    also: Literal["memory", "never_behind_tensorflow", "overhead", "scaling"] | None = None
    corpus_formats: tuple[str, ...] = ()  # corpus models in these formats join `models`
    subject: str = "ours"
    seconds: float = 0.0  # spent repeating inside one process

    @property
    def starts_processes(self) -> bool:
        return self.measure in (measures.first_result, measures.conversion)


COMPARISONS = (
    Comparison("1", "New process to first result", measures.first_result, FROZEN, RUNTIMES, 2, "memory"),
    Comparison("2", "First result from text", measures.first_result, ("mobilenet_v2_pbtxt",), RUNTIMES, 2),
    Comparison(
        "2", "Parsing text", measures.parse_time, ("nodes_50000_pbtxt", "float_lists_pbtxt"), ("text_format",), 3
    ),
    Comparison("3", "New process to converted file", measures.conversion, FROZEN, CONVERTERS, 2),
    Comparison(
        "4",
        "Steady state, real models",
        measures.steady_state,
        (),
        RUNTIMES,
        2,
        corpus_formats=("graphdef", "pbtxt", "saved_model", "checkpoint"),
        seconds=0.2,
    ),
    Comparison(
        "4",
        "Overhead of run",
        measures.steady_state,
        ("one_dense_layer",),
        ("onnxruntime",),
        None,
        "overhead",
        seconds=1,
    ),
    Comparison(
        "5",
        "Steady state, full-size models",
        measures.steady_state,
        FROZEN,
        RUNTIMES,
        1,
        "never_behind_tensorflow",
        seconds=0.6,
    ),
    Comparison(
        "6",
        "Steady state, .tflite",
        measures.steady_state,
        TFLITE,
        LITERT,
        0.8,
        corpus_formats=("tflite",),
        seconds=0.2,
    ),
    Comparison(
        "7", "Reference back end", measures.steady_state, CNNS, ("tensorflow",), 0.2, subject="reference", seconds=0.6
    ),
    Comparison("saved_model", "SavedModel to first result", measures.first_result, SAVED_MODELS, RUNTIMES),
    Comparison("saved_model", "SavedModel to converted file", measures.conversion, SAVED_MODELS, CONVERTERS),
    Comparison(
        "scaling", "Import time", measures.import_time, ("nodes_5000", "nodes_50000"), (), None, "scaling", seconds=1
    ),
)
