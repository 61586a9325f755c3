"""Feeds both APIs damaged problems, random calls and forged blobs. Any status will do but an internal error."""

import contextlib
import ctypes
import math
import struct
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import runner
from calls import ENGINE, HINT, Attributes, Call, Refusal, Tensor, guarded
from damage import MAX_BYTES, REALS, SMALL, Damage
from legacy_misuse import LegacyMisuse
from oxidnn import raw

MEMBERS = [name[5:] for name, value in vars(raw).items() if name.startswith("dnnl_") and isinstance(value, int)]
ALGORITHMS = [name for name in MEMBERS if raw.dnnl_alg_kind2str(getattr(raw, f"dnnl_{name}")).decode() == name]
TYPES = [name for name in MEMBERS if raw.dnnl_dt2str(getattr(raw, f"dnnl_{name}")).decode() == name]
KINDS = {
    getattr(raw, f"dnnl_{kind}_t"): kind for kind in ("memory_desc", "primitive_attr", "post_ops", "primitive_desc")
}
# Those that free or overwrite their argument's object, or trust a length, are left out.
FUNCTIONS = [
    name[5:]
    for name in vars(raw)
    if name.startswith(tuple(f"dnnl_{kind}_" for kind in KINDS.values()))
    and hasattr(getattr(raw, name), "restype")
    and not name.endswith(("destroy", "blob", "_t"))
]
# The smallest stack that the library promises to work on, here shared with Python.
STACK_BYTES = 128 << 10


class Misuse(Damage):
    def __init__(self, case: runner.Case) -> None:
        super().__init__(case.seed)
        self.case, self.library = case, case.ours
        self.objects: dict[str, list[Any]] = {kind: [None] for kind in KINDS.values()}

    def shared_strides(self, dims: tuple[int, ...]) -> tuple[int, ...]:
        """Dense in some order, but for axes that do not move."""
        strides, stride = [0] * len(dims), 1
        for axis in self.sample(range(len(dims)), self.randrange(len(dims) or 1)):
            strides[axis], stride = stride, stride * dims[axis]
        return tuple(strides)

    def damaged(self, value: Any) -> Any:
        """A value of the same C type, with one thing changed."""
        match value:
            case Call("concat" | "sum", (engine, result, _, other, list(tensors), attributes)) if self.chance(0.2):
                return Call(value.name, (engine, result, self.randint(-1, len(tensors)), other, tensors, attributes))
            case Call(name, arguments):
                # The number of tensors is the caller's word for the length of an array.
                at = self.choice([at for at in range(len(arguments)) if at != 2 or name not in ("concat", "sum")])
                return Call(name, (*arguments[:at], self.damaged(arguments[at]), *arguments[at + 1 :]))
            case Tensor(dims, _, layout):
                letters = self.layout(len(dims) or 1, "any", "Ab3a", "aBc4b", "BAcd2a2b", "ba", "dcba")
                return self.choice(
                    [
                        *[replace(value, dims=self.damaged(dims) or ()), replace(value, type=self.choice(TYPES))] * 2,
                        replace(value, layout=letters),
                        replace(value, layout=tuple(self.choice([0, 1, 64, 4096, self.integer()]) for _ in dims)),
                        *[replace(value, layout=self.shared_strides(dims))] * 2,
                        Tensor(dims[:-1], value.type, layout if layout == "any" else ""),
                        self.choice(self.objects["memory_desc"]),
                    ]
                )
            case Attributes(settings, post_ops):
                options = [
                    replace(value, settings=self.damaged(settings)),
                    replace(value, post_ops=self.damaged(post_ops)),
                ]
                return self.choice([*(option for option in options if None not in vars(option).values()), None])
            case tuple() | list() if value and self.chance(0.9):
                at = self.randrange(len(value))
                return type(value)([*value[:at], self.damaged(value[at]), *value[at + 1 :]])
            case str() if value not in (ENGINE, HINT):
                return self.choice([*[self.choice(ALGORITHMS)] * 2, self.choice(MEMBERS)])
            case int():
                return self.choice([value - 1, value + 1, self.integer()])
            case float():
                return self.choice(REALS)
        return None

    def survive(self, calls: list[Call]) -> bool:
        """Describes and runs the calls, the small ones at least, and returns whether all succeeded."""
        library, hint = self.library, None
        try:
            for call in calls:
                self.case.doing(call)
                hint = library.describe(call, hint)
                self.objects["primitive_desc"].append(hint)
                library.new("primitive", "primitive_create", hint)
                descs = library.tensors(hint, call)
                if any(map(self.is_large, descs.values())):
                    return False
                if descs and self.chance(0.2):
                    descs[self.choice(list(descs))] = self.choice(
                        [*descs.values(), library.convert(Tensor(self.shape()))]
                    )
                library.execute(hint, {role: self.memory(desc) for role, desc in descs.items()})
        except Refusal as refusal:
            assert refusal.status != raw.dnnl_runtime_error, f"{refusal}: {library.reason()}"
            return False
        return True

    def is_large(self, desc: Any) -> bool:
        elements = math.prod(max(size, 1) for size in self.library.plain(desc).dims)
        offset = ctypes.c_int64()
        self.library["memory_desc_query"](desc, raw.dnnl_query_submemory_offset_s64, ctypes.byref(offset))
        # A submemory's size is that of no buffer.
        return offset.value != 0 or max(elements, self.library["memory_desc_get_size"](desc)) > MAX_BYTES

    def memory(self, desc: Any) -> Any:
        if self.is_large(desc):
            return None
        return self.library.memory(desc, self.buffer(self.library["memory_desc_get_size"](desc)))

    def problem(self) -> str:
        self.giants = self.choice([0, 0, 0.2])
        calls = self.added_operation() if self.chance(0.12) else self.any_problem()
        for _ in range(self.choice([0, 1, 1, 1, 2, 3])):
            at = self.randrange(len(calls))
            calls[at] = self.damaged(calls[at])
        return "ran" if self.survive(calls) else "refused or too large"

    def shortage(self) -> str:
        """Creates a primitive with long axes or many taps, in an address space with little to spare."""
        self.giants, self.giant_bits = 0.2, range(6, 27)
        self.case.doing(calls := self.added_operation() if self.chance(0.12) else self.any_problem())
        status = self.library.create_within(calls, 1 << self.randint(22, 28))
        assert status != raw.dnnl_runtime_error, self.library.reason()
        return {raw.dnnl_success: "created", raw.dnnl_out_of_memory: "out of memory"}.get(
            status, "refused or too large"
        )

    def argument(self, kind: Any, name: str) -> Any:
        """A value of a C type. Pointers are null or have room for any result."""
        if kind in KINDS:
            return self.choice(self.objects[KINDS[kind]] + self.objects[KINDS[kind]][1:] * 8)
        if kind is ctypes.c_float:
            return self.choice(REALS)
        if kind is ctypes.c_int:
            member = getattr(raw, "dnnl_" + self.choice(self.choice([ALGORITHMS, TYPES, MEMBERS])))
            role = self.choice([1, 17, 33, 1025, self.randrange(256)])
            return self.choice([self.choice(SMALL), self.choice(SMALL), self.integer(), member, role])
        if kind in (ctypes.c_int64, ctypes.c_size_t):
            return self.choice(SMALL) if "qparams" in name else self.integer()
        if self.chance(0.03):
            return None
        if kind is raw.dnnl_engine_t:
            return ENGINE
        return ctypes.cast((ctypes.c_int64 * 64)(*(self.integer() for _ in range(12))), kind)

    def sequence(self) -> str:
        """Random calls on a growing pool of objects, which then stand in a problem."""
        library = self.library
        self.objects["memory_desc"] += [library.convert(Tensor(self.shape(), "f32", "")) for _ in range(2)]
        self.objects["primitive_attr"].append(library.convert(Attributes()))
        self.objects["post_ops"].append(library.new("post_ops", "post_ops_create"))
        self.survive(self.any_problem())
        for name in self.choices(FUNCTIONS, k=100):
            first, *others = kinds = library[name].argtypes
            made = KINDS.get(getattr(first, "_type_", None))
            arguments = [self.argument(kind, name) for kind in (others if made else kinds)]
            self.case.doing((name, arguments))
            if made:
                with contextlib.suppress(Refusal):
                    self.objects[made].append(library.new(made, name, *arguments))
            else:
                library[name](*map(library.convert, arguments))
            assert library.reason() != "internal error", f"{name} panicked"
        for _ in range(4):
            forward = self.any_problem()[0]
            self.survive([Call(forward.name, (*forward.arguments[:-1], self.choice(self.objects["primitive_attr"])))])
            self.convert(self.choice(self.objects["memory_desc"]))
        return "sequences"

    def convert(self, desc: Any) -> None:
        if desc:
            plain = Tensor(self.library.plain(desc).dims, self.choice(["f32", "u8"]))
            for source, result in ((desc, plain), (plain, desc)):
                self.survive([Call("reorder", (source, ENGINE, result, ENGINE, None))])

    def blob(self) -> str:
        """Most blobs get their checksum mended, to reach the checks behind it."""
        library, size = self.library, ctypes.c_size_t()
        desc = library.convert(self.tensor(self.shape(), self.choice(["f32", "u8", "u4"]), "any"))
        library.call("memory_desc_get_blob", None, ctypes.byref(size), desc)
        blob = guarded(size.value, at_end=True)
        pointer = blob.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        library.call("memory_desc_get_blob", pointer, ctypes.byref(size), desc)
        for _ in range(self.size(6)):
            blob.view("<i8")[self.randrange(len(blob) // 8)] = self.integer()
            blob[self.randrange(len(blob))] ^= self.getrandbits(8) * self.chance(0.2)
        if self.chance(0.9):
            blob.data[-8:] = struct.pack("<Q", zlib.crc32(blob[:-8].data))
        self.case.doing(blob.view("<i8").tolist())
        try:
            self.convert(library.new("memory_desc", "memory_desc_create_with_blob", pointer))
        except Refusal as refusal:
            assert refusal.status == raw.dnnl_invalid_arguments, refusal
            return "blobs refused"
        return "blobs opened"


def check(case: runner.Case) -> str:
    misuse, legacy = Misuse(case), LegacyMisuse(case)
    kinds = [*[misuse.problem] * 12, *[misuse.blob] * 7, *[misuse.shortage] * 3, misuse.sequence]
    kinds += [*[legacy.mkldnn_problem] * 11, legacy.mkldnn_sequence]
    threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(misuse.choice([kind for kind in kinds if case.only in kind.__name__])).result()


if __name__ == "__main__":
    sys.exit(runner.main(__doc__, check))
