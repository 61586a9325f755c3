"""The C API's statuses as exceptions, its objects with their lifetimes, and arrays as its descriptors."""

import ctypes
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import raw

Array = NDArray[Any]
T = TypeVar("T")

TYPES = {
    "float32": raw.dnnl_f32,
    "float16": raw.dnnl_f16,
    "bfloat16": raw.dnnl_bf16,
    "int32": raw.dnnl_s32,
    "int8": raw.dnnl_s8,
    "uint8": raw.dnnl_u8,
}


class Error(RuntimeError):
    """A call that the library refused. The message is its reason."""


class ArgumentError(Error, ValueError):
    """Arguments that have no meaning together."""


def check(status: int) -> None:
    if status:
        kinds = {raw.dnnl_invalid_arguments: ArgumentError, raw.dnnl_out_of_memory: MemoryError}
        raise kinds.get(status, Error)(raw.oxidnn_last_error().decode())


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise ArgumentError(reason)


def choose(what: str, name: str, choices: Mapping[str, T]) -> T:
    require(name in choices, f"{what} is {name!r}, not one of {', '.join(choices)}")
    return choices[name]


class Handle:
    """Owns a `dnnl_<kind>_t` that `create` writes to its first argument. ctypes passes it as the pointer."""

    def __init__(self, kind: str, create: Any, *arguments: object) -> None:
        self._as_parameter_ = getattr(raw, f"dnnl_{kind}_t")()
        check(create(ctypes.byref(self._as_parameter_), *arguments))
        # Daemon threads may still be computing at exit.
        weakref.finalize(self, getattr(raw, f"dnnl_{kind}_destroy"), self._as_parameter_).atexit = False


ENGINE = Handle("engine", raw.dnnl_engine_create, raw.dnnl_cpu, 0)


def dims(values: Iterable[int]) -> Any:
    listed = list(values)
    require(len(listed) <= raw.DNNL_MAX_NDIMS, f"a tensor has at most {raw.DNNL_MAX_NDIMS} axes")
    require(all(abs(value) < 1 << 63 for value in listed), f"{listed} is out of range")
    return raw.dnnl_dims_t(*listed)


def is_suitable(array: Array) -> bool:
    """Whether the library can use the array in place: each axis steps forward over all that lie inside it."""
    extent = array.itemsize
    for stride, size in sorted(zip(array.strides, array.shape, strict=True)):
        if size > 1 and array.size:
            if stride < extent or stride % array.itemsize:
                return False
            extent = stride * size
    return array.dtype.isnative


def suitable(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array if is_suitable(array) else array.astype(array.dtype.newbyteorder("="), order="C")


def describe(array: Array, *, any_layout: bool = False) -> Handle:
    """The descriptor of a suitable array."""
    if array.dtype.name not in TYPES:
        raise TypeError(f"arrays must be {', '.join(TYPES)}; convert this {array.dtype} one with astype")
    require(array.ndim > 0, "a tensor needs an axis")
    start = array.ndim, dims(array.shape), TYPES[array.dtype.name]
    if any_layout:
        return Handle("memory_desc", raw.dnnl_memory_desc_create_with_tag, *start, raw.dnnl_format_tag_any)
    # Only axes of size 1 can have negative strides here.
    strides = None if array.flags.c_contiguous else dims(abs(stride) // array.itemsize for stride in array.strides)
    return Handle("memory_desc", raw.dnnl_memory_desc_create_with_strides, *start, strides)
