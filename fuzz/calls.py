"""Calls of the C API as data, and a library that makes them on buffers between guard pages."""

import ctypes
import math
import mmap
import resource
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from oxidnn import raw

LIBC = ctypes.CDLL(None)
# Stand for the library's engine and for the primitive descriptor of the call before.
ENGINE, HINT = "engine", "hint"
NAMED_ROLES = {value for name, value in vars(raw).items() if name.startswith("DNNL_ARG_") and isinstance(value, int)}
ARRAYS = {"scales_mask": (raw.DNNL_ARG_ATTR_SCALES, "f32"), "zero_points_mask": (raw.DNNL_ARG_ATTR_ZERO_POINTS, "s32")}
# Every role of a tensor, with those of the first post-ops' operands.
ROLES = [
    *sorted(role for role in NAMED_ROLES if 0 < role < 512),
    *range(raw.DNNL_ARG_MULTIPLE_SRC, raw.DNNL_ARG_MULTIPLE_SRC + 5),
    *(raw.DNNL_ARG_ATTR_MULTIPLE_POST_OP(at) | raw.DNNL_ARG_SRC_1 for at in range(4)),
]


def constant(name: str) -> int:
    return int(getattr(raw, f"dnnl_{name}"))


@dataclass(frozen=True)
class Tensor:
    dims: tuple[int, ...]
    type: str = "f32"
    # Letters, "any", or strides. The default is row-major.
    layout: str | tuple[int, ...] = ""

    def __repr__(self) -> str:
        return f"{'x'.join(map(str, self.dims))}:{self.type}:{self.layout}"


@dataclass(frozen=True)
class Call:
    """A function and its arguments after the first, which is the object that it makes or changes.

    Text names an enum member, a tuple is an array of dimensions, and a list one of tensors or floats.
    """

    name: str
    arguments: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"{self.name}{self.arguments}"


@dataclass(frozen=True)
class Attributes:
    settings: tuple[Call, ...] = ()
    post_ops: tuple[Call, ...] = ()


class Refusal(Exception):
    def __init__(self, status: int, name: str) -> None:
        super().__init__(f"{name} returned {raw.dnnl_status2str(status).decode()}")
        self.status = status


def guarded(size: int, at_end: bool) -> np.typing.NDArray[np.uint8]:
    """Bytes with an inaccessible page right after or right before them."""
    body = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, body + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    for guard in (0, body + mmap.PAGESIZE):
        assert LIBC.mprotect(ctypes.c_void_p(pages.ctypes.data + guard), mmap.PAGESIZE, 0) == 0
    return pages[mmap.PAGESIZE + (body - size) * at_end :][:size]


class Library:
    """Ours or stock's. Objects last until `release`."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path.resolve(), ctypes.CDLL(str(path.resolve()))
        self.functions: dict[str, Any] = {}
        self.cleanups: list[Callable[[], object]] = []
        self.engine = self.new("engine", "engine_create", raw.dnnl_cpu, 0)
        self.stream = self.new("stream", "stream_create", self.engine, raw.dnnl_stream_default_flags)
        self.cleanups.clear()

    def __getitem__(self, name: str) -> Any:
        if name not in self.functions:
            symbol = f"dnnl_{name}" if hasattr(self.file, f"dnnl_{name}") else f"oxidnn_{name}"
            function = self.functions[name] = self.file[symbol]
            if declared := getattr(raw, symbol, None):
                function.argtypes, function.restype = declared.argtypes, declared.restype
        return self.functions[name]

    def call(self, name: str, *arguments: Any) -> None:
        if status := self[name](*map(self.convert, arguments)):
            raise Refusal(status, name)

    def reason(self) -> str:
        """Of the last refusal, which only our library tells."""
        return str(ctypes.CFUNCTYPE(ctypes.c_char_p)(("oxidnn_last_error", self.file))().decode())

    def new(self, kind: str, name: str, *arguments: Any) -> Any:
        handle = getattr(raw, f"dnnl_{kind}_t")()
        self.call(name, ctypes.byref(handle), *arguments)
        self.cleanups.append(lambda: self[f"{kind}_destroy"](handle))
        return handle

    def release(self) -> None:
        while self.cleanups:
            self.cleanups.pop()()

    def convert(self, value: Any) -> Any:
        match value:
            case str():
                return self.engine if value is ENGINE else constant(value)
            case tuple():
                return raw.dnnl_dims_t(*value)
            case [float(), *_]:
                return (ctypes.c_float * raw.DNNL_MAX_NDIMS)(*value)
            case list():
                return (raw.dnnl_memory_desc_t * len(value))(*map(self.convert, value))
            case Tensor(dims, kind, str(letters)) if letters:
                tag = (raw.dnnl_format_tag_any,) if letters == "any" else (letters.encode(),)
                name = "memory_desc_create_with_tag" if letters == "any" else "memory_desc_create_with_string_tag"
                return self.new("memory_desc", name, len(dims), dims, kind, *tag)
            case Tensor(dims, kind, strides):
                return self.new(
                    "memory_desc", "memory_desc_create_with_strides", len(dims), dims, kind, strides or None
                )
            case Attributes(settings, post_ops):
                attributes = self.new("primitive_attr", "primitive_attr_create")
                chain = self.new("post_ops", "post_ops_create")
                for step in post_ops:
                    self.call(f"post_ops_append_{step.name}", chain, *step.arguments)
                for step in (*settings, Call("post_ops", (chain,))):
                    self.call(f"primitive_attr_set_{step.name}", attributes, *step.arguments)
                return attributes
        return value

    def describe(self, call: Call, hint: Any = None, *, plainest: bool = False) -> Any:
        """With `plainest`, takes the last implementation on offer, which in stock is its scalar reference."""
        arguments = (hint if value is HINT else value for value in call.arguments)
        descriptor = self.new("primitive_desc", f"{call.name}_primitive_desc_create", *arguments)
        while plainest and self["primitive_desc_next_impl"](descriptor) == raw.dnnl_success:
            pass
        return descriptor

    def create_within(self, calls: list[Call], spare: int) -> int:
        """The status of creating the calls' primitives while the address space may grow by so many bytes."""
        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        limits, hint = resource.getrlimit(resource.RLIMIT_AS), None
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, limits[1]))
        try:
            for call in calls:
                self.new("primitive", "primitive_create", hint := self.describe(call, hint))
        except Refusal as refusal:
            return refusal.status
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
        return 0

    def tensors(self, descriptor: Any, call: Call) -> dict[int, Any]:
        """The memory descriptor of each role that has one."""
        found = (
            (role, self["primitive_desc_query_md"](descriptor, raw.dnnl_query_exec_arg_md, role)) for role in ROLES
        )
        descs = {role: desc for role, desc in found if desc and self.integer(desc, "ndims_s32")}
        for setting in getattr(call.arguments[-1], "settings", ()):
            if setting.name in ARRAYS and setting.arguments[0] in descs:
                (role, mask), (flag, kind) = setting.arguments, ARRAYS[setting.name]
                count = math.prod(size for axis, size in enumerate(self.plain(descs[role]).dims) if mask >> axis & 1)
                descs[flag | role] = self.convert(Tensor((count,), kind))
        return descs

    def integer(self, desc: Any, what: str) -> int:
        value = ctypes.c_int()
        self.call("memory_desc_query", desc, f"query_{what}", ctypes.byref(value))
        return value.value

    def plain(self, desc: Any) -> Tensor:
        """A row-major tensor with a descriptor's dimensions and type."""
        dims = ctypes.POINTER(ctypes.c_int64)()
        self.call("memory_desc_query", desc, "query_dims", ctypes.byref(dims))
        kind = raw.dnnl_dt2str(self.integer(desc, "data_type")).decode()
        return Tensor(tuple(dims[: self.integer(desc, "ndims_s32")]), kind)

    def memory(self, desc: Any, buffer: np.typing.NDArray[Any]) -> Any:
        self.cleanups.append(lambda: buffer)
        return self.new("memory", "memory_create", desc, ENGINE, buffer.ctypes.data)

    def execute(self, descriptor: Any, memories: dict[int, Any]) -> None:
        primitive = self.new("primitive", "primitive_create", descriptor)
        arguments = (raw.dnnl_exec_arg_t * len(memories))(*memories.items())
        self.call("primitive_execute", primitive, self.stream, len(memories), arguments)
        self.call("stream_wait", self.stream)
