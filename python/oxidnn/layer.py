"""From a function that states a problem to one that runs it, once or many times."""

import copy
import ctypes
import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec

import numpy as np

from . import raw
from .handles import ENGINE, Array, Handle, check, describe, is_suitable, require, suitable

P = ParamSpec("P")

MAX_PLANS = 256
# NumPy's C ABI keeps the data pointer right after the object's header. `array.ctypes.data` takes five times as long.
DATA_OFFSET = object.__basicsize__
pointer_at = ctypes.c_size_t.from_address
# Without argument types, which would cost a conversion each.
execute: Any = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.cast(raw.oxidnn_primitive_execute, ctypes.c_void_p).value or 0)


@dataclass
class Problem:
    # By role, with the library's dimensions. The first is a view of the operation's first argument.
    inputs: dict[int, Array | None]
    # The result's dimensions for the library, and its type.
    dims: tuple[int, ...]
    dtype: np.dtype[Any]
    # Makes the primitive descriptor from a memory descriptor for each input and for the result.
    create: Callable[..., Handle]
    # The result's shape for the caller, if it leaves out axes of size 1.
    shape: tuple[int, ...] | None = None
    # Whether the result's axes lie in memory in the order of the first input's.
    follows_source: bool = True


class Plan:
    """A primitive for inputs and a result of certain shapes and strides, with its fixed inputs bound."""

    def __init__(self, problem: Problem, out: Array | None, packer: "Packer | None", varying: dict[str, Array]) -> None:
        shape, dtype = problem.dims if problem.shape is None else problem.shape, problem.dtype
        (role, source), *others = problem.inputs.items()
        assert source is not None
        order = sorted(range(source.ndim), key=lambda axis: -source.strides[axis])
        self.allocate: Callable[[], Array] = functools.partial(np.empty, shape, dtype)
        if problem.follows_source and not source.flags.c_contiguous:
            stored, back = [shape[axis] for axis in order], np.argsort(order).tolist()
            self.allocate = lambda: np.empty(stored, dtype).transpose(back)
        if out is not None:
            require((out.shape, out.dtype) == (shape, dtype), f"out must have shape {shape} and type {dtype}")
            require(is_suitable(out), "out must have positive strides and no elements that overlap")

        descs = [
            None if array is None else describe(array, any_layout=bool(packer) and role == raw.DNNL_ARG_WEIGHTS)
            for role, array in problem.inputs.items()
        ]
        descriptor = problem.create(*descs, describe((self.allocate() if out is None else out).reshape(problem.dims)))
        self.primitive = Handle("primitive", raw.dnnl_primitive_create, descriptor)
        self.pointer = self.primitive._as_parameter_
        roles = {id(array): role for role, array in others if role != raw.DNNL_ARG_WEIGHTS}
        for name, array in varying.items():
            require(id(array) in roles, f"{name} cannot change between calls: give it to prepare")
        self.varying = [roles[id(array)] for array in varying.values()]
        self.bound = {role: array for role, array in others if array is not None and role not in self.varying}
        if packer and raw.DNNL_ARG_WEIGHTS in self.bound:
            wanted = raw.dnnl_primitive_desc_query_md(descriptor, raw.dnnl_query_exec_arg_md, raw.DNNL_ARG_WEIGHTS)
            self.bound[raw.DNNL_ARG_WEIGHTS] = packer.pack(self.bound[raw.DNNL_ARG_WEIGHTS], wanted)
        self.count = len(self.bound) + len(self.varying) + 2
        self.rest = b"".join(struct.pack("iP", role, array.ctypes.data) for role, array in self.bound.items())
        self.pack = functools.partial(struct.Struct("iPiP").pack, role)

    def run(self, x: Array, out: Array, varying: dict[str, Array]) -> Array:
        rest = self.rest
        if varying:
            for role, array in zip(self.varying, varying.values(), strict=True):
                rest += struct.pack("iP", role, pointer_at(id(array) + DATA_OFFSET).value)
        source, result = pointer_at(id(x) + DATA_OFFSET).value, pointer_at(id(out) + DATA_OFFSET).value
        if status := execute(self.pointer, self.count, self.pack(source, raw.DNNL_ARG_DST, result) + rest):
            check(status)
        return out


class Packer:
    """One set of weights in each layout that has been asked for."""

    def __init__(self) -> None:
        self.copies: list[tuple[Handle, Array]] = []

    def pack(self, weights: Array, wanted: object) -> Array:
        for desc, packed in self.copies:
            if raw.dnnl_memory_desc_equal(desc, wanted):
                return packed
        spare = np.empty(raw.dnnl_memory_desc_get_size(wanted) + 64, np.uint8)
        packed = spare[-spare.ctypes.data % 64 :]
        create = raw.dnnl_reorder_primitive_desc_create
        reorder = Handle("primitive_desc", create, describe(weights), ENGINE, wanted, ENGINE, None)
        buffers = struct.pack("iPiP", raw.DNNL_ARG_FROM, weights.ctypes.data, raw.DNNL_ARG_TO, packed.ctypes.data)
        check(execute(Handle("primitive", raw.dnnl_primitive_create, reorder), 2, buffers))
        self.copies.append((Handle("memory_desc", raw.dnnl_memory_desc_clone, wanted), packed))
        return packed


class Layer:
    """An operation with all but its first argument fixed and its weights packed. Threads may share it."""

    def __init__(self, state: Callable[..., Problem]) -> None:
        self._state, self._packer = state, Packer()
        self._plans: dict[object, Plan] = {}

    def __call__(self, x: Array, out: Array | None = None, **varying: Array) -> Array:
        """Runs on `x`, into `out` or a new array. Only the first call with each shape and layout plans.

        `varying` are the operation's other inputs that change with `x`, such as `offsets` or `regions`.
        """
        x = np.asarray(x)
        key: tuple[object, ...] = x.shape, x.strides, x.dtype
        if varying:
            arrays = {name: suitable(array) for name, array in varying.items()}
            # Views have identities of their own, by which a plan finds their roles.
            varying = {
                name: array.copy("K") if out is not None and np.may_share_memory(array, out) else array.view()
                for name, array in arrays.items()
            }
            key += tuple((name, array.shape, array.strides, array.dtype) for name, array in varying.items())
        if out is not None:
            require(isinstance(out, np.ndarray) and out.flags.writeable, "out must be a writeable array")
            if np.may_share_memory(x, out):
                return self(x.copy("K"), out, **varying)
            key += out.shape, out.strides, out.dtype
        plan = self._plans.get(key)
        if plan is None:
            if not is_suitable(x):
                return self(suitable(x), out, **varying)
            if len(self._plans) >= MAX_PLANS:
                self._plans.clear()
            plan = self._plans[key] = Plan(self._state(x, **varying), out, self._packer, varying)
        return plan.run(x, plan.allocate() if out is None else out, varying)


class Operation(Generic[P]):
    """Call it to compute once, or call `prepare` with all but the first argument to get a reusable layer."""

    def __init__(self, state: Callable[Concatenate[Array, P], Problem]) -> None:
        functools.update_wrapper(self, state)
        self._state = state

    def __call__(self, x: Array, /, *arguments: P.args, **options: P.kwargs) -> Array:
        x = suitable(x)
        plan = Plan(self._state(x, *arguments, **options), None, None, {})
        return plan.run(x, plan.allocate(), {})

    def prepare(self, /, *arguments: P.args, **options: P.kwargs) -> Layer:
        """Copies the arguments, so later changes to them do not reach the layer."""
        arguments, options = copy.deepcopy((arguments, options))
        return Layer(lambda x, **varying: self._state(x, *arguments, **options, **varying))
