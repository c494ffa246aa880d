"""Random one-operator models. A generator adds its operator to a Case, and returns the results."""

import numpy as np

from tests.differential.draw import Draw
from tests.tflite.models import Kind, Model

GENERATORS = {}
F, Q8, U8, Q16 = "float32", "q int8", "q uint8", "q int16"
QUANTIZED = (Q8, Q8, U8, Q16)
ARITHMETIC = (F, F, *QUANTIZED)
MOVABLE = (F, F, "int32", "int64", *QUANTIZED)


def cases(*ops):
    def register(generate):
        GENERATORS.update(dict.fromkeys(ops, generate))
        return generate

    return register


class Case(Draw):
    """Odd seeds have dynamic dims."""

    def __init__(self, op, seed):
        super().__init__(op, seed)
        self.model, self.dynamic = Model(), seed % 2 == 1
        self.runs = 1
        """How many runs in a row to compare."""
        self.kernels = "BUILTIN_REF"
        self.defined = None
        """Maps LiteRT's answers to those with zeros where it leaves memory unwritten."""

    def kind(self, *choices, span=None):
        """A dtype; one that starts with "q" gets a scale such that its values cover about `span`."""
        chosen = self.choice(choices)
        if not chosen.startswith("q"):
            return Kind(chosen)
        limits = np.iinfo(chosen[2:])
        scale = (span or 12) * np.exp(self.rng.uniform(-1, 1)) / 2**limits.bits
        if self.chance(0.15):
            scale = 2 ** np.round(np.log2(scale))
        zero = 0 if limits.bits == 16 else limits.min if self.chance(0.2) else self.int(limits.min, limits.max)
        return Kind(chosen[2:], float(np.float32(scale)), zero)

    def like(self, kind, span=None):
        """The same dtype, with another scale."""
        return kind if kind.scale is None else self.kind(f"q {kind.dtype}", span=span)

    def values(self, kind, shape, low=None, high=None):
        if kind.scale is not None and low is None:
            low, high = np.iinfo(kind.dtype).min, np.iinfo(kind.dtype).max
        elif kind.dtype.startswith(("int", "uint")) and low is None:
            low, high = -9, 9
        return self.array(shape, kind.dtype, low, high)

    def fed(self, kind, shape, low=None, high=None, fixed=()):
        return self.feed(self.values(kind, shape, low, high), kind, fixed)

    def feed(self, array, kind=None, fixed=()):
        axes = [axis for axis in range(array.ndim) if axis not in fixed and axis - array.ndim not in fixed]
        return self.model.input(array, kind, dynamic=[axis for axis in axes if self.dynamic and self.chance(0.7)])

    def stored(self, kind, shape, low=None, high=None):
        return self.model.constant(self.values(kind, shape, low, high), kind)

    def either(self, kind, shape, low=None, high=None):
        return (self.stored if self.chance(0.3) else self.fed)(kind, shape, low, high)

    def integers(self, values, *dtypes, computed=0.15):
        """An argument such as a size, which is sometimes fed."""
        array = np.asarray(values, self.choice(dtypes or ["int32"]))
        return self.model.input(array) if array.size and self.chance(computed) else self.model.constant(array)

    def sizes(self, lowest_rank=1, highest_rank=4, largest=5):
        return self.shape(lowest_rank, highest_rank, largest, empty=0)

    def activation(self):
        return self.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])

    def add(self, inputs, *kinds, **options):
        return self.model.op(self.op, inputs, *kinds, **options)
