"""Just enough of both C APIs to run a primitive on NumPy arrays. Objects last as long as the process.

Arguments may be enum members by their name without the prefix, and lists for arrays of dimensions.
"""

import ctypes
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Handle = ctypes.c_void_p

HEADERS = "".join(path.read_text() for path in (Path(__file__).resolve().parents[1] / "include").rglob("*.h"))
NUMBERS = {name: int(value) for name, value in re.findall(r"(\w+)(?: =)? (\d+),?$", HEADERS, re.MULTILINE)}
TYPES = {"float32": "f32", "int32": "s32", "int8": "s8", "uint8": "u8"}


class Refused(Exception):
    """A call returned the status that is this exception's argument, by name."""


def aligned(size: int) -> Array:
    """Zeroed bytes that start on a cache line."""
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size]


class Library:
    prefix: str
    dimension: Any

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path))
        self.engine = self.create("engine_create", "cpu", 0)

    def function(self, name: str, result: Any = ctypes.c_int) -> Any:
        function = self.library[name if name.startswith("oxidnn_") else self.prefix + name]
        function.restype = result
        return function

    def convert(self, value: Any) -> object:
        match value:
            case str():
                return NUMBERS[value if value.lower().startswith("oxidnn_") else self.prefix + value]
            case float():
                return ctypes.c_float(value)
            case int() | np.integer():
                return ctypes.c_int64(int(value))
            case np.ndarray():
                return Handle(value.ctypes.data)
            case [Handle(), *_]:
                return (Handle * len(value))(*value)
            case list() | tuple():
                return (self.dimension * 12)(*value)
        return value

    def ask(self, name: str, result: Any, *arguments: object) -> Any:
        return self.function(name, result)(*map(self.convert, arguments))

    def call(self, name: str, *arguments: object) -> None:
        if status := self.ask(name, ctypes.c_int, *arguments):
            raise Refused(self.ask("status2str", ctypes.c_char_p, status).decode())

    def create(self, name: str, *arguments: object) -> Handle:
        handle = Handle()
        self.call(name, ctypes.byref(handle), *arguments)
        return handle

    def attributes(self, *post_ops: Sequence[object]) -> Handle:
        """Each post-op is the end of its function's name, and its arguments."""
        attributes, chain = self.create("primitive_attr_create"), self.create("post_ops_create")
        for name, *arguments in post_ops:
            self.call(f"post_ops_append_{name}", chain, *arguments)
        self.call("primitive_attr_set_post_ops", attributes, chain)
        return attributes


class Current(Library):
    """oneDNN 3's API, with this library's additions."""

    prefix, dimension = "dnnl_", ctypes.c_int64

    def desc(self, dims: Sequence[int], data_type: str = "f32", tag: str = "format_tag_any") -> Handle:
        return self.create("memory_desc_create_with_tag", len(dims), list(dims), data_type, tag)

    def plain(self, values: Array) -> Handle:
        return self.desc(values.shape, TYPES[values.dtype.name], "abcdef"[: values.ndim])

    def like(self, values: Array) -> Handle:
        """The shape and type of `values`, in a layout that the primitive chooses."""
        return self.desc(values.shape, TYPES[values.dtype.name])

    def plan(self, name: str, *arguments: object) -> Handle:
        return self.create(f"{name}_primitive_desc_create", self.engine, *arguments)

    def argument(self, plan: Handle, number: int) -> Handle:
        return Handle(self.ask("primitive_desc_query_md", Handle, plan, "query_exec_arg_md", number))

    def is_reported(self, desc: Handle) -> bool:
        """Scales and slopes have no descriptor of their own."""
        return bool(self.ask("memory_desc_get_size", ctypes.c_size_t, desc))

    def bind(self, plan: Handle, buffers: Mapping[int, Array]) -> Callable[[], object]:
        """A call that runs the primitive on buffers in its own layouts."""
        primitive, stream = self.create("primitive_create", plan), self.create("stream_create", self.engine, 1)
        memory = {}
        for key, buffer in buffers.items():
            desc = self.argument(plan, key)
            memory[key] = self.create(
                "memory_create", desc if self.is_reported(desc) else self.plain(buffer), self.engine, buffer
            )
        pairs = (ctypes.c_int64 * 64)(*(word for key, handle in memory.items() for word in (key, handle.value or 0)))
        execute = self.function("primitive_execute")

        def run() -> None:
            if execute(primitive, stream, len(buffers), pairs):
                raise Refused(self.ask("oxidnn_last_error", ctypes.c_char_p).decode())

        return run

    def reorder(self, source: Handle, values: Array, destination: Handle, result: Array) -> Array:
        plan = self.create("reorder_primitive_desc_create", source, self.engine, destination, self.engine, None)
        self.bind(plan, {argument("src"): values, argument("dst"): result})()
        return result

    def buffer(self, desc: Handle) -> Array:
        return aligned(self.ask("memory_desc_get_size", ctypes.c_size_t, desc))

    def pack(self, plan: Handle, number: int, values: Array) -> Array:
        """Row-major values in the layout of an argument."""
        desc, values = self.argument(plan, number), np.ascontiguousarray(values)
        return self.reorder(self.plain(values), values, desc, self.buffer(desc)) if self.is_reported(desc) else values

    def unpack(self, plan: Handle, number: int, buffer: Array, result: Array) -> Array:
        return self.reorder(self.argument(plan, number), buffer, self.plain(result), result)

    def prepare(
        self, plan: Handle, inputs: Mapping[int, Array], result: Array
    ) -> tuple[Callable[[], object], Callable[[], Array]]:
        """A call that runs the primitive, and one that fetches its destination, which starts as `result`."""
        output = argument("dst")
        buffers = {key: self.pack(plan, key, values) for key, values in {**inputs, output: result}.items()}
        return self.bind(plan, buffers), lambda: self.unpack(plan, output, buffers[output], np.empty_like(result))


def argument(name: str) -> int:
    """The number of `DNNL_ARG_<name>` or `OXIDNN_ARG_<name>`."""
    name = f"{name}_0" if name in ("src", "dst", "weights") else name
    return NUMBERS.get(f"DNNL_ARG_{name.upper()}") or NUMBERS[f"OXIDNN_ARG_{name.upper()}"]


@dataclass
class Memory:
    handle: Handle
    plan: Handle
    buffer: Array


class Legacy(Library):
    """MKL-DNN 0.21's API. A descriptor is an array of its bytes."""

    prefix, dimension = "mkldnn_", ctypes.c_int

    def describe(self, name: str, *arguments: object) -> Array:
        desc = np.zeros(408 if name == "memory" else 8192, np.uint8)
        self.call(f"{name}_desc_init", desc, *arguments)
        return desc

    def desc(self, dims: Sequence[int], data_type: str = "f32", layout: str = "any") -> Array:
        return self.describe("memory", len(dims), list(dims), data_type, layout)

    def plan(self, operation: Array, attributes: Handle | None = None, hint: Handle | None = None) -> Handle:
        return self.create("primitive_desc_create_v2", operation, attributes, self.engine, hint)

    def plan_memory(self, desc: Array) -> Handle:
        return self.create("memory_primitive_desc_create", desc, self.engine)

    def tensor(self, plan: Handle, role: str, index: int = 0) -> Handle:
        return Handle(self.ask("primitive_desc_query_pd", Handle, plan, f"query_{role}_pd", index))

    def desc_of(self, memory_plan: Handle) -> Array:
        return np.frombuffer(
            ctypes.string_at(self.ask("primitive_desc_query_memory_d", Handle, memory_plan), 408), np.uint8
        )

    def format_of(self, memory_plan: Handle) -> str:
        return str(self.ask("fmt2str", ctypes.c_char_p, self.desc_of(memory_plan).view(np.int32)[15]).decode())

    def size(self, memory_plan: Handle) -> int:
        return int(self.ask("memory_primitive_desc_get_size", ctypes.c_size_t, memory_plan))

    def memory(self, plan: Handle, buffer: Array | None = None) -> Memory:
        buffer = aligned(self.size(plan)) if buffer is None else buffer
        memory = Memory(self.create("primitive_create", plan, None, None), plan, buffer)
        self.call("memory_set_data_handle", memory.handle, buffer)
        return memory

    def wrap(self, values: Array, layout: str) -> Memory:
        """A memory on row-major values. `layout` is the name of that format for such a tensor."""
        return self.memory(self.plan_memory(self.desc(values.shape, TYPES[values.dtype.name], layout)), values)

    def primitive(self, plan: Handle, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> Handle:
        sources = (Handle * 64)(*(word for memory in inputs for word in (memory.handle, None)))
        return self.create("primitive_create", plan, sources, (Handle * 8)(*(memory.handle for memory in outputs)))

    def run(self, *primitives: Handle) -> Handle:
        stream = self.create("stream_create", "eager")
        self.call("stream_submit", stream, len(primitives), primitives, None)
        self.call("stream_wait", stream, 1, None)
        return stream

    def reorder(self, source: Memory, destination: Memory, attributes: Handle | None = None) -> Memory:
        plan = self.create("reorder_primitive_desc_create_v2", source.plan, destination.plan, attributes)
        self.run(self.primitive(plan, [source], [destination]))
        return destination


def apply(path: Path, function: Callable[..., object], *arguments: object) -> object:
    """Calls a function on the MKL-DNN library at `path`, in whichever process this runs."""
    return function(Legacy(path), *arguments)
