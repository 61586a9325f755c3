"""Damaged problems and random calls for the `mkldnn_` API."""

import contextlib
import ctypes
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import runner
from bindings import NUMBERS, Array, Handle, Legacy, Memory, Refused
from damage import MAX_BYTES, REALS, SMALL, Damage
from legacy_additions import ADDITIONS
from legacy_problems import PROBLEMS, Operands, Problem, Tensor
from oxidnn import raw

MEMBERS = [name[7:] for name in NUMBERS if name.startswith("mkldnn_")]
TYPES = {"f32": 4, "s32": 4, "s16": 2, "bf16": 2, "s8": 1, "u8": 1, "bin": 1}
FORMATS = [name for name in MEMBERS if raw.mkldnn_fmt2str(NUMBERS[f"mkldnn_{name}"]).decode() == name]
# Neighbours in an enum are the likeliest to be taken for each other.
NEIGHBOURS = 4
KINDS = {
    getattr(raw, f"mkldnn_{kind}_t"): kind
    for kind in (
        "engine",
        "stream",
        "primitive",
        "primitive_desc",
        "primitive_desc_iterator",
        "primitive_attr",
        "post_ops",
    )
}
# Those that change the process, trust a buffer or only name a value are left out.
FUNCTIONS = [
    name[7:]
    for name, value in vars(raw).items()
    if name.startswith("mkldnn_")
    and hasattr(value, "restype")
    and not any(word in name for word in ("gemm", "mkldnn_set_", "set_data_handle", "2str", "version"))
]
# No array of pointers or floats that a random call is told of is longer than this.
LONGEST = 64
MemoryDesc = raw.mkldnn_memory_desc_t


class Watched(Legacy):
    """Reports each call, fails on an internal error, and keeps what it has made until `release`."""

    def __init__(self, case: runner.Case) -> None:
        self.case, self.owned = case, defaultdict[str, list[Handle]](list)
        super().__init__(case.ours.path)

    def ask(self, name: str, result: Any, *arguments: object) -> Any:
        self.case.doing(
            (name, *(f"{value.size} values" if isinstance(value, np.ndarray) else value for value in arguments))
        )
        answer = super().ask(name, result, *arguments)
        assert self.case.ours.reason() != "internal error", f"{name} panicked"
        return answer

    def create(self, name: str, *arguments: object) -> Handle:
        handle = super().create(name, *arguments)
        self.owned[KINDS[getattr(raw, self.prefix + name).argtypes[0]._type_]].append(handle)
        return handle

    def release(self, source: Damage) -> None:
        """In any order."""
        handles = [(kind, handle) for kind, handles in self.owned.items() for handle in handles]
        for kind, handle in source.sample(handles, len(handles)):
            self.call(f"{kind}_destroy", handle)


class LegacyMisuse(Problem):
    random: Damage
    library: Watched

    def __init__(self, case: runner.Case) -> None:
        self.case = case

    def start(self, harm: float) -> None:
        """`harm` is the chance of each damage."""
        super().__init__(Watched(self.case), Damage(self.case.seed))
        self.harm, self.buffers, self.runnable = harm, list[Array](), list[Handle]()
        self.descs, self.operations = list[Array](), list[Array]()
        # One size that changes wherever it occurs, so that the shapes may still agree.
        self.resized: dict[int, int] = {}
        # The channels that the arrays of post-ops have room for.
        self.room = math.inf

    def harms(self) -> bool:
        return self.random.chance(self.harm)

    def integer(self) -> int:
        return self.random.choice([self.random.integer(), self.random.integer(), 1 << self.size(8, 30)])

    def array(self, size: int) -> Array:
        self.buffers.append(self.random.buffer(size))
        return self.buffers[-1]

    def damaged(self, value: Any) -> Any:
        """An argument of the same C type, with one thing changed."""
        match value:
            case str():
                near = MEMBERS.index(value) + self.size(-NEIGHBOURS, NEIGHBOURS)
                return self.pick(MEMBERS[near % len(MEMBERS)], self.pick(*MEMBERS))
            case int() | np.integer():
                return self.pick(int(value) - 1, int(value) + 1, self.integer())
            case float():
                return self.pick(*REALS)
            case ctypes.c_double():
                return ctypes.c_double(self.pick(*REALS))
            case [*values] if values and self.random.chance(0.9):
                at = self.random.randrange(len(values))
                return [*values[:at], self.damaged(values[at]), *values[at + 1 :]]
            case np.ndarray() if value.size == ctypes.sizeof(MemoryDesc):
                return self.pick(None, *self.descs)
        return None

    def scribble(self, holder: Any) -> None:
        """Changes one number in a struct, as a caller may who fills it by hand."""
        if isinstance(holder, raw.mkldnn_layout_desc_t):
            return self.scribble(holder.blocking)
        if isinstance(holder, ctypes.Array):
            key: Any = self.random.randrange(min(len(holder), 5))
            value, write = holder[key], holder.__setitem__
        else:
            # The kind says how large the struct is.
            key = self.pick(*(field[0] for field in holder._fields_ if field[0] != "primitive_kind"))
            value, write = getattr(holder, key), holder.__setattr__
        if isinstance(value, int | float):
            write(key, changed := self.pick(self.damaged(value), 2 * value))
            self.case.doing(f"{type(holder).__name__}[{key}] = {changed}")
        elif isinstance(value, ctypes.Array | ctypes.Structure | ctypes.Union):
            self.scribble(value)

    def desc(self, dims: Sequence[int], data_type: str, layout: str) -> Array:
        """Perhaps of another size, type or format, a part of a larger tensor, or spoilt."""
        library = self.library
        if not self.resized:
            size = self.pick(*dims)
            self.resized[size] = self.pick(0, self.integer()) if self.random.chance(2 * self.harm) else size
        dims = [self.resized.get(size, size) for size in dims]
        data_type = self.pick(*TYPES) if self.harms() else data_type
        desc = library.desc(self.damaged(dims) or [] if self.random.chance(self.harm / 4) else dims, data_type, layout)
        for other in self.random.sample(FORMATS, 12 * self.harms()):
            with contextlib.suppress(Refused):
                desc, layout = library.desc(dims, data_type, other), other
                break
        if layout != "any" and self.harms():
            offsets = [self.pick(0, 0, 0, 16, 1) for _ in dims]
            whole = [size + offset + self.pick(0, 0, 16) for size, offset in zip(dims, offsets, strict=True)]
            memory = library.plan_memory(library.desc(whole, data_type, layout))
            view = library.create("view_primitive_desc_create", memory, dims, offsets)
            desc = library.desc_of(library.tensor(view, "dst")).copy()
        if self.harms():
            struct = MemoryDesc.from_buffer(desc)
            self.scribble(self.pick(struct, struct.layout_desc))
        self.descs.append(desc)
        return desc

    def tensor(self, dims: list[int], plain: str, data_type: str = "f32", layout: str | None = None) -> Tensor:
        tensor = super().tensor(dims, plain, data_type, layout)
        tensor.desc = self.desc(dims, data_type, layout or plain)
        return tensor

    def fill(self, name: str, arguments: list[Any]) -> Array:
        if self.random.chance(2 * self.harm):
            at = self.random.randrange(len(arguments))
            arguments[at] = self.damaged(arguments[at])
        operation = self.library.describe(name, *arguments)
        if self.random.chance(2 * self.harm):
            self.scribble(getattr(raw, f"mkldnn_{name}_desc_init").argtypes[0]._type_.from_buffer(operation))
        # A descriptor may point to those of its sources.
        self.buffers += [value for value in arguments if isinstance(value, np.ndarray)]
        if name != "rnn_cell":
            self.operations.append(operation)
        return operation

    def extent(self, plan: Handle) -> float:
        """The bytes from a buffer's start to the end of its tensor, or infinity if there is too much to compute."""
        desc = self.library.desc_of(plan).copy()
        struct = MemoryDesc.from_buffer(desc)
        offset, struct.layout_desc.blocking.offset_padding = struct.layout_desc.blocking.offset_padding, 0
        element = TYPES.get(raw.mkldnn_dt2str(struct.data_type).decode(), 0)
        size: int = offset * element + self.library.size(self.library.plan_memory(desc))
        elements = math.prod(max(size, 1) for size in struct.dims[: struct.ndims])
        return size if max(size, elements) <= MAX_BYTES else math.inf

    def run(
        self,
        plan: Handle,
        inputs: Operands = (),
        outputs: Operands = (),
        workspace: Memory | None = None,
        writes_workspace: bool = False,
    ) -> None:
        """Runs on random bytes, in the memories that the plan asks for, whatever the problem expects."""
        library = self.library
        counts = {
            side: library.ask("primitive_desc_query_s32", ctypes.c_int, plan, f"query_num_of_{side}s_s32", 0)
            for side in ("input", "output")
        }
        sources, results = (
            [library.tensor(plan, side, index) for index in range(count)] for side, count in counts.items()
        )
        sizes = [self.extent(tensor) for tensor in sources + results]
        memories = [
            Memory(library.create("primitive_create", tensor, None, None), tensor, np.empty(0))
            for tensor in sources + results
        ]
        primitive = library.primitive(plan, memories[: len(sources)], memories[len(sources) :])
        if math.inf in sizes or any(library.desc_of(tensor).view(np.int32)[3] > self.room for tensor in results):
            raise Refused("too large")
        for memory, size in zip(memories, sizes, strict=True):
            if not self.random.chance(self.harm / 10):
                library.call("memory_set_data_handle", memory.handle, self.array(int(size)))
        self.runnable.append(primitive)
        library.run(primitive)

    def post_ops(self, channels: int, *last: Sequence[object]) -> Handle:
        """Attributes with any scales and post-ops, and then the `last`."""
        self.room = min(self.room, channels)
        arrays = self.array(4 * channels), self.array(4 * channels)
        steps: list[Sequence[object]] = [
            ("sum", self.pick(*REALS)),
            ("eltwise", self.pick(*REALS), self.damaged("eltwise_abs"), self.pick(*REALS), self.pick(*REALS)),
            ("depthwise", self.pick("depthwise_prelu", "depthwise_scale_shift"), *arrays),
        ]
        attributes = self.library.attributes(*self.random.choices(steps, k=self.pick(0, 0, 1, 2)), *last)
        if self.random.chance(0.3):
            count, mask = self.pick(1, channels, self.size(1, LONGEST)), self.pick(0, 2, 2, self.integer())
            self.library.call("primitive_attr_set_output_scales", attributes, count, mask, self.array(4 * count))
        return attributes

    def survive(self) -> str:
        """Draws a problem. Its operations then run again with other attributes, in each implementation."""
        library = self.library
        try:
            self.pick(*PROBLEMS, *ADDITIONS)(self)
            for operation in self.operations if self.random.chance(0.3) else []:
                attributes = self.post_ops(self.pick(16, 32, 48))
                iterator = library.create(
                    "primitive_desc_iterator_create_v2", operation, attributes, library.engine, None
                )
                while plan := Handle(library.ask("primitive_desc_iterator_fetch", Handle, iterator)):
                    library.owned["primitive_desc"].append(plan)
                    self.run(plan)
                    library.ask("primitive_desc_iterator_next", ctypes.c_int, iterator)
        except Refused as refusal:
            assert refusal.args[0] != "runtime_error", self.case.ours.reason()
        return "mkldnn ran" if self.runnable else "mkldnn refused or too large"

    def mkldnn_problem(self) -> str:
        self.start(Damage(~self.case.seed).choice([0, 0.03, 0.1, 0.1, 0.2]))
        outcome = self.survive()
        self.library.release(self.random)
        return outcome

    def argument(self, kind: Any, name: str) -> Any:
        """A value of a C type. Pointers are null or have room for any result."""
        if kind in (ctypes.c_float, ctypes.c_double):
            return kind(self.pick(*REALS))
        if kind in (ctypes.c_int, ctypes.c_uint, ctypes.c_size_t):
            if any(word in name for word in ("scales", "qparams", "submit", "sum_", "concat")):
                return self.pick(*SMALL)
            return self.pick(self.pick(*SMALL), self.pick(*SMALL), self.integer(), self.pick(*MEMBERS))
        target = getattr(kind, "_type_", None)
        if self.random.chance(0.03):
            return None
        if kind in KINDS:
            return self.pick(None, *self.library.owned[KINDS[kind]] * 8)
        if target is MemoryDesc:
            self.buffers.append(np.concatenate([self.pick(*self.descs) for _ in range(3)]))
        elif kind is ctypes.c_void_p and "create" in name:
            return self.pick(None, *self.operations)
        elif target is raw.mkldnn_primitive_at_t:
            handles = self.library.owned["primitive"]
            pairs = [(self.pick(Handle(), *handles * 8).value or 0, self.pick(0, 0, 0, 0, 1)) for _ in range(LONGEST)]
            self.buffers.append(np.array(pairs, np.uint64))
        elif target in KINDS:
            # Only primitives that are bound to fitting memories may run.
            handles = self.runnable if "stream" in name else self.library.owned[KINDS[target]]
            return [self.pick(Handle(), *handles * 8) for _ in range(LONGEST)]
        else:
            self.buffers.append(np.zeros(2048, np.int32))
            self.buffers[-1][:12] = [ctypes.c_int(self.integer()).value for _ in range(12)]
        return self.buffers[-1]

    def mkldnn_sequence(self) -> str:
        """Random calls on the objects that some problems leave, any of which may be destroyed meanwhile."""
        self.start(0.02)
        library = self.library
        self.descs.append(library.desc([2, 3], "f32", "nc"))
        for _ in range(3):
            self.survive()
        for name in self.random.choices(FUNCTIONS, k=100):
            kinds = getattr(raw, f"mkldnn_{name}").argtypes
            arguments = [self.argument(kind, name) for kind in kinds]
            if name.endswith("destroy") and arguments[0]:
                for handles in (library.owned[KINDS[kinds[0]]], self.runnable):
                    handles[:] = [handle for handle in handles if handle is not arguments[0]]
            if "create" in name or name.endswith("clone"):
                with contextlib.suppress(Refused):
                    library.create(name, *arguments[1:])
            elif name.endswith("fetch"):
                library.owned["primitive_desc"].append(Handle(library.ask(name, Handle, *arguments)))
            else:
                library.ask(name, ctypes.c_int, *arguments)
        library.release(self.random)
        return "mkldnn sequences"
