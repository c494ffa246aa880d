"""Lists of tensors, which stand for both TensorArray and TensorList. An unwritten element reads as zeros."""

from typing import Any

import numpy as np

from tfgraph_import.errors import ModelError, UnsupportedError
from tfgraph_import.graph import dims
from tfgraph_import.graph.builder import apply
from tfgraph_import.graph.dims import Dim
from tfgraph_import.graph.graph import Layer, Value
from tfgraph_import.graph.lowering import Wire, Writer, list_dtype
from tfgraph_import.graph.types import INT64, OBJECT, Array, DType, Elements, PartialShape, TensorType, normal_axis
from tfgraph_import.layers.control import for_loop, join_elements
from tfgraph_import.layers.operands import as_value, shape_from
from tfgraph_import.layers.shape import reshape, vector
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast
from tfgraph_import.limits import check_tensor_size


def elements_of(items: Value | Wire) -> Elements:
    if items.type is None or items.type.elements is None:
        raise ModelError(f"expected a list of tensors, but got {items.type}")
    return items.type.elements


def _checked(index: Array, items: Array) -> int:
    if not 0 <= index < len(items):
        raise IndexError(f"index {index} is outside a list of {len(items)}")
    return int(index)


def _lower_checked(w: Writer, index: Wire) -> Wire:
    # ONNX would count a negative index from the end.
    return w.where(index < 0, 1 << 62, index)


def _lower_unwritten(w: Writer, length: Wire, dtype: DType) -> Wire:
    """An empty vector marks an unwritten element."""
    shape = w.op("Concat", w.op("Reshape", length, [1]), [0], axis=0)
    return w.op("SplitToSequence", w.op("Expand", w.constant(0, dtype), shape), dtype=dtype, keepdims=0)


class ListReserve(Layer):
    """A list of unwritten elements. `hint` is what the model says of their shape."""

    kind = "list_reserve"
    moves_data = True
    dtype: DType
    hint: tuple[int | None, ...] | None

    def infer(self, length: Value, *shape: Value) -> TensorType:
        known = shape[0].dims() if shape else None
        hint: PartialShape | None = self.hint if known is None else tuple(None if d == -1 else d for d in known)
        return TensorType(OBJECT, shape_from(length), elements=Elements(self.dtype, hint, False))

    def compute(self, length: Array, *shape: Array) -> Array:
        check_tensor_size([int(length)], OBJECT.itemsize)
        return np.empty(int(length), OBJECT)

    def lower(self, w: Writer, length: Wire, *shape: Wire) -> Wire:
        return _lower_unwritten(w, length, list_dtype(self.dtype))


class ListFromTensor(Layer):
    kind = "list_from_tensor"
    moves_data = True

    def infer(self, x: Value) -> TensorType:
        normal_axis(0, x.rank)
        return TensorType(OBJECT, x.shape[:1], elements=Elements(x.dtype, x.shape[1:], True))

    def compute(self, x: Array) -> Array:
        return np.fromiter((x[index, ...] for index in range(len(x))), OBJECT, len(x))

    def lower(self, w: Writer, x: Wire) -> Wire:
        dtype = list_dtype(x.dtype)
        return w.op("SplitToSequence", w.cast(x, dtype), dtype=dtype, keepdims=0)


class ListGet(Layer):
    """With the elements' shape as a third input, it can read one that was never written."""

    kind = "list_get"
    moves_data = True
    dtype: DType

    def infer(self, items: Value, index: Value, *shape: Value) -> TensorType:
        known = shape_from(shape[0]) if shape else elements_of(items).shape or ()
        return TensorType(self.dtype, tuple(dims.fresh() if dim is None else dim for dim in known))

    def compute(self, items: Array, index: Array, shape: Array | None = None) -> Any:
        item = items[_checked(index, items)]
        if item is not None:
            return item
        if shape is None:
            raise ValueError(f"element {index} was never written, and its shape is not known")
        return np.zeros(shape.tolist(), self.dtype)

    def lower(self, w: Writer, items: Wire, index: Wire, shape: Wire | None = None) -> Wire:
        item = w.op("SequenceAt", items, _lower_checked(w, index), dtype=items.dtype)
        if shape is None:
            rank = len(elements_of(items).shape or ())
            w.require(w.equal(w.op("Size", w.op("Shape", item)), rank), "a list element was never written")
        else:
            assert shape.known is not None
            flat = w.op("Reshape", item, [-1])
            missing = w.size(dims.product(shape.known.tolist())) - w.op("Shape", flat)
            item = w.op("Reshape", w.op("Pad", flat, w.op("Concat", [0], missing, axis=0)), shape, allowzero=1)
        return w.cast(item, self.dtype)


class ListSet(Layer):
    kind = "list_set"
    moves_data = True

    def infer(self, items: Value, index: Value, item: Value) -> TensorType:
        return items.type._replace(elements=join_elements(elements_of(items), Elements(item.dtype, item.shape, True)))

    def compute(self, items: Array, index: Array, item: Array) -> Array:
        result = items.copy()
        result[_checked(index, items)] = item
        return result

    def lower(self, w: Writer, items: Wire, index: Wire, item: Wire) -> Wire:
        place = _lower_checked(w, index)
        rest = w.op("SequenceErase", items, place, dtype=items.dtype)
        return w.op("SequenceInsert", rest, w.cast(item, items.dtype), place, dtype=items.dtype)


class ListAppend(Layer):
    """Adds the second input at the end, or an unwritten element if there is none."""

    kind = "list_append"
    moves_data = True

    def infer(self, items: Value, *item: Value) -> TensorType:
        elements = elements_of(items)
        if item:
            elements = join_elements(elements, Elements(item[0].dtype, item[0].shape, True))
        return TensorType(OBJECT, (items.shape[0] + 1,), elements=elements)

    def compute(self, items: Array, item: Array | None = None) -> Array:
        result = np.empty(len(items) + 1, OBJECT)
        result[:-1], result[-1] = items, item
        return result

    def lower(self, w: Writer, items: Wire, item: Wire | None = None) -> Wire:
        added = w.cast(item, items.dtype) if item else np.zeros(0, items.dtype)
        return w.op("SequenceInsert", items, added, dtype=items.dtype)


class ListDropLast(Layer):
    kind = "list_drop_last"
    moves_data = True

    def infer(self, items: Value) -> TensorType:
        return TensorType(OBJECT, (dims.maximum(items.shape[0] - 1, 0),), elements=elements_of(items))

    def compute(self, items: Array) -> Array:
        return items[:-1]

    def lower(self, w: Writer, items: Wire) -> Wire:
        return w.op("SequenceErase", items, dtype=items.dtype)


def _scalar(x: Value | Dim) -> Value:
    return reshape(cast(as_value(x, INT64), INT64), ())


def _source(items: Value) -> Value | None:
    """The tensor that a list was split from, if it was, and if the current graph can see it."""
    node = items.node
    return node.inputs[0] if node and isinstance(node.layer, ListFromTensor) else None


def list_reserve(length: Value | Dim, dtype: DType, hint: tuple[int | None, ...] | Value | None = None) -> Value:
    """`hint` is the shape of the elements, with None (or -1 in a tensor) for sizes that are not known."""
    if isinstance(hint, Value):
        if hint.rank == 1 and hint.known is not None:
            return apply(ListReserve(dtype, None), _scalar(length), vector(hint))
        hint = (None,) * hint.shape[0] if hint.rank == 1 and isinstance(hint.shape[0], int) else None
    return apply(ListReserve(dtype, hint), _scalar(length))


def list_from_tensor(x: Value) -> Value:
    return apply(ListFromTensor(), x)


def list_get(items: Value, index: Value | Dim, hint: PartialShape | None = None) -> Value:
    if (source := _source(items)) is not None:
        return gather(source, _scalar(index))
    elements = elements_of(items)
    shape = elements.shape
    if not elements.written and hint is not None and (shape is None or None in shape):
        shape = hint
    if shape is None or (None in shape and not elements.written and shape != elements.shape):
        raise UnsupportedError("a list is read before anything tells the shape of its elements")
    known = [dim for dim in shape if dim is not None]
    return apply(ListGet(elements.dtype), items, _scalar(index), *([vector(known)] if len(known) == len(shape) else []))


def list_set(items: Value, index: Value | Dim, item: Value) -> Value:
    return apply(ListSet(), items, _scalar(index), item)


def list_append(items: Value, item: Value) -> Value:
    return apply(ListAppend(), items, item)


def list_grow(items: Value, count: Value | Dim) -> Value:
    """Append unwritten elements."""
    return for_loop(count, lambda _, grown: ([apply(ListAppend(), grown)], []), [items])[0]


def list_truncate(items: Value, length: Value) -> Value:
    excess = items.shape[0] - _scalar(length)
    return for_loop(excess, lambda _, shorter: ([apply(ListDropLast(), shorter)], []), [items])[0]


def list_stack(items: Value, hint: PartialShape | None = None) -> Value:
    if (source := _source(items)) is not None:
        return source
    return for_loop(items.shape[0], lambda index: ([], [list_get(items, index, hint)]))[0]
