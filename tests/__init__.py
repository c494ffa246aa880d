import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow turns oneDNN on by processor, and it disagrees with the plain kernels on empty tensors and NaNs.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

from tfgraph_import import passes
from tfgraph_import.graph import interpreter

interpreter.check_types = True
passes.SURVIVABLE = ()  # A pass that fails is a fault, even if users would not notice.
