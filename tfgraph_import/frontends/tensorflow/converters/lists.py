"""TensorArray and TensorList. A TensorArray's flow value carries the list itself."""

from __future__ import annotations

from tfgraph_import.errors import ModelError
from tfgraph_import.frontends.tensorflow.items import Handle, Item
from tfgraph_import.frontends.tensorflow.registry import converter
from tfgraph_import.graph.graph import Value
from tfgraph_import.graph.types import INT32, INT64, DType, PartialShape
from tfgraph_import.layers.binary import maximum
from tfgraph_import.layers.checks import require, require_shape
from tfgraph_import.layers.control import for_loop
from tfgraph_import.layers.lists import (
    ListAppend,
    ListFromTensor,
    ListReserve,
    ListSet,
    elements_of,
    list_append,
    list_from_tensor,
    list_get,
    list_grow,
    list_reserve,
    list_set,
    list_stack,
    list_truncate,
)
from tfgraph_import.layers.operands import as_value, entries
from tfgraph_import.layers.reduce import reduce
from tfgraph_import.layers.shape import Range, concat, full, reshape, vector
from tfgraph_import.layers.slicing import gather
from tfgraph_import.layers.unary import cast

_TYPES = ["element_dtype", "shape_type"]


class TensorArray(Handle):
    def __init__(self, grows: bool) -> None:
        self.grows = grows


def _hint(shape: Value) -> PartialShape | None:
    """An element_shape input: -1 for an unknown size, or as a scalar for an unknown rank."""
    return tuple(None if dim == -1 else dim for dim in entries(shape)) if shape.rank == 1 else None


def _counts_all(indices: Value, length: object) -> bool:
    """Whether the indices are provably 0, 1, ... up to the length."""
    if indices.constant is not None:
        return indices.shape == (length,) and indices.dims() == list(range(indices.constant.size))
    node = indices.node
    if node is None or not isinstance(node.layer, Range):
        return False
    start, _, step = node.inputs
    return start.dims() == [0] and step.dims() == [1] and indices.shape == (length,)


def _with_room(items: Value, last: Value) -> Value:
    return list_grow(items, cast(last, INT64) + 1 - items.shape[0])


def _scatter(items: Value, indices: Value, x: Value, grows: bool) -> Value:
    require_shape(indices.shape, x.shape[:1], "the shape of the indices")
    if _counts_all(indices, indices.shape[0]) and items.shape[0] in (x.shape[0], 0 if grows else None):
        return list_from_tensor(x)
    if grows:
        items = _with_room(items, maximum(reduce("max", indices), -1))
    return for_loop(x.shape[0], lambda i, so_far: ([list_set(so_far, gather(indices, i), gather(x, i))], []), [items])[
        0
    ]


def _gather(items: Value, indices: Value, hint: PartialShape | None) -> Value:
    if _counts_all(indices, items.shape[0]):
        return list_stack(items, hint)
    return for_loop(indices.shape[0], lambda i: ([], [list_get(items, gather(indices, i), hint)]))[0]


def _concat(items: Value, hint: PartialShape | None) -> list[Value]:
    """The joined elements, and the length of each."""
    shape = elements_of(items).shape or hint
    if not shape:
        raise ModelError("only elements of a known rank of at least 1 can be joined")
    if None not in shape:
        stacked = list_stack(items, hint)
        count, length, *rest = stacked.shape
        return [reshape(stacked, [count * length, *rest]), full([count], length, INT64)]

    def join(index: Value, so_far: Value) -> tuple[list[Value], list[Value]]:
        item = list_get(items, index)
        return [concat([reshape(so_far, [so_far.shape[0], *item.shape[1:]]), item], 0)], [
            as_value(item.shape[0], INT64)
        ]

    empty = full([0, *(0 if dim is None else dim for dim in shape[1:])], 0, elements_of(items).dtype)
    return for_loop(items.shape[0], join, [empty])


@converter(
    "TensorArrayV3",
    outputs=["handle", "flow"],
    ignore=["clear_after_read", "identical_element_shapes", "tensor_array_name"],
)
def tensor_array(
    size: Value, *, dtype: DType, element_shape: tuple[int | None, ...] | None = None, dynamic_size: bool = False
) -> list[Item]:
    return [TensorArray(dynamic_size), list_reserve(size, dtype, element_shape)]


def _grows(handle: Item) -> bool:
    if not isinstance(handle, TensorArray):
        raise ModelError("its first input is not a TensorArray")
    return handle.grows


@converter("TensorArrayWriteV3", takes="handles")
def tensor_array_write(handle: Item, index: Value, item: Value, items: Value) -> Value:
    return list_set(_with_room(items, index) if _grows(handle) else items, index, item)


@converter("TensorArrayReadV3", ignore=["dtype"], takes="handles")
def tensor_array_read(handle: Item, index: Value, items: Value) -> Value:
    return list_get(items, index)


@converter("TensorArrayScatterV3", takes="handles")
def tensor_array_scatter(handle: Item, indices: Value, x: Value, items: Value) -> Value:
    return _scatter(items, indices, x, _grows(handle))


@converter("TensorArrayGatherV3", ignore=["dtype"], takes="handles")
def tensor_array_gather(
    handle: Item, indices: Value, items: Value, *, element_shape: PartialShape | None = None
) -> Value:
    return _gather(items, indices, element_shape)


@converter("TensorArrayConcatV3", outputs=["value", "lengths"], ignore=["dtype"], takes="handles")
def tensor_array_concat(
    handle: Item, items: Value, *, element_shape_except0: PartialShape | None = None
) -> list[Value]:
    return _concat(items, None if element_shape_except0 is None else (None, *element_shape_except0))


@converter("TensorArraySizeV3", takes="handles")
def tensor_array_size(handle: Item, items: Value) -> Value:
    return tensor_list_length(items)


@converter("TensorArrayCloseV3", takes="handles")
def tensor_array_close(handle: Item) -> list[Item]:
    return []


@converter("TensorListReserve", ignore=_TYPES)
def tensor_list_reserve(element_shape: Value, count: Value, *, element_dtype: DType) -> Value:
    return list_reserve(count, element_dtype, element_shape)


@converter("EmptyTensorList", ignore=_TYPES)
def empty_tensor_list(element_shape: Value, most: Value, *, element_dtype: DType) -> Value:
    return list_reserve(0, element_dtype, element_shape)


@converter("TensorListFromTensor", ignore=_TYPES)
def tensor_list_from_tensor(x: Value, element_shape: Value) -> Value:
    return list_from_tensor(x)


@converter("TensorListGetItem", ignore=_TYPES)
def tensor_list_get_item(items: Value, index: Value, element_shape: Value) -> Value:
    return list_get(items, index, _hint(element_shape))


@converter("TensorListSetItem", ignore=_TYPES)
def tensor_list_set_item(
    items: Value, index: Value, item: Value, *, resize_if_index_out_of_bounds: bool = False
) -> Value:
    return list_set(_with_room(items, index) if resize_if_index_out_of_bounds else items, index, item)


@converter("TensorListPushBack", ignore=_TYPES)
def tensor_list_push_back(items: Value, item: Value) -> Value:
    return list_append(items, item)


@converter("TensorListStack", ignore=_TYPES)
def tensor_list_stack(items: Value, element_shape: Value, *, num_elements: int = -1) -> Value:
    stacked = list_stack(items, _hint(element_shape))
    if num_elements == -1:
        return stacked
    require_shape(items.shape, [num_elements], "the length of the list")
    return reshape(stacked, [num_elements, *stacked.shape[1:]])


@converter("TensorListGather", ignore=_TYPES)
def tensor_list_gather(items: Value, indices: Value, element_shape: Value) -> Value:
    return _gather(items, indices, _hint(element_shape))


@converter("TensorListScatterV2", "TensorListScatter", ignore=_TYPES)
def tensor_list_scatter(x: Value, indices: Value, element_shape: Value, count: Value | None = None) -> Value:
    length = 0 if count is None else maximum(count, 0)
    return _scatter(list_reserve(length, x.dtype, vector(x.shape[1:])), indices, x, grows=True)


@converter("TensorListScatterIntoExistingList", ignore=_TYPES)
def tensor_list_scatter_into(items: Value, x: Value, indices: Value) -> Value:
    return _scatter(items, indices, x, grows=True)


@converter("TensorListConcatV2", outputs=["tensor", "lengths"], ignore=_TYPES)
def tensor_list_concat(items: Value, element_shape: Value, leading_dims: Value) -> list[Value]:
    return _concat(items, _hint(element_shape))


@converter("TensorListLength")
def tensor_list_length(items: Value) -> Value:
    elements_of(items)
    return as_value(items.shape[0], INT32)


@converter("TensorListResize")
def tensor_list_resize(items: Value, size: Value) -> Value:
    require(size >= 0, "the size of a list must not be negative")
    return list_truncate(list_grow(items, cast(size, INT64) - items.shape[0]), size)


@converter("TensorListElementShape")
def tensor_list_element_shape(items: Value, *, shape_type: DType) -> Value:
    """TensorFlow reports the shape that the list was made with, not what was written since."""
    node = items.node
    while node and isinstance(node.layer, ListSet | ListAppend):
        node = node.inputs[0].node
    if node is None or not isinstance(node.layer, ListReserve | ListFromTensor):
        node = None
    shape = elements_of(node.outputs[0] if node else items).shape
    return as_value(-1 if shape is None else [-1 if dim is None else dim for dim in shape], shape_type)
