"""Runs random valid problems on this library and on stock oneDNN, and compares every tensor afterwards."""

import functools
import math
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import runner
import stock
from calls import Call, Library, Refusal, Tensor, guarded
from oxidnn import raw
from problems import Problems

Values = dict[int, np.typing.NDArray[np.float32]]

# Of the largest value in the tensor.
TOLERANCE = {"f32": 1e-4, "f16": 4e-3, "bf16": 3e-2}
OPAQUE = (raw.DNNL_ARG_WORKSPACE, raw.DNNL_ARG_SCRATCHPAD)


def initial(seed: int, name: str, role: int, tensor: Tensor) -> np.typing.NDArray[np.float32]:
    """Values that every type holds exactly, and that keep clear of stock's 16-bit sums and halved int8 weights."""
    draw = functools.partial(np.random.default_rng([seed, role]).integers, size=tensor.dims)
    is_attribute = role < raw.DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE
    if is_attribute and role & raw.DNNL_ARG_ATTR_SCALES or role == raw.DNNL_ARG_VARIANCE:
        values = 2.0 ** draw(-2, 2)
    elif tensor.type in TOLERANCE:
        is_recurrent = any(word in name for word in ("rnn", "lstm", "gru"))
        values = draw(-64, 65) / (256 if is_recurrent else 16)
    else:
        values = 2.0 * draw(0 if tensor.type == "u8" else -4, 5)
    return np.asarray(values, np.float32)


def copy(library: Library, source: tuple[Any, Any], result: tuple[Any, Any]) -> None:
    """Reorders between two pairs of a descriptor and a memory object."""
    reorder = Call("reorder", (source[0], library.engine, result[0], library.engine, None))
    library.execute(library.describe(reorder), {raw.DNNL_ARG_FROM: source[1], raw.DNNL_ARG_TO: result[1]})


def run(
    library: Library, seed: int, calls: list[Call], tensors: list[dict[int, Tensor]], *, plainest: bool = False
) -> Values:
    """Runs the calls in turn, each on the last one's tensors. `tensors` holds the roles that this library reported."""
    values: Values = {}
    hint, workspace = None, None
    for call, plain in zip(calls, tensors, strict=True):
        hint = library.describe(call, hint, plainest=plainest)
        descs = {role: desc for role, desc in library.tensors(hint, call).items() if role in plain or role in OPAQUE}
        memories, copies = {}, []
        for role, desc in descs.items():
            buffer = guarded(library["memory_desc_get_size"](desc), at_end=seed % 2 == 0)
            memories[role] = library.memory(desc, buffer)
            if role == raw.DNNL_ARG_WORKSPACE:
                memories[role] = workspace = workspace or memories[role]
            elif role == raw.DNNL_ARG_SCRATCHPAD:
                buffer[:] = 0xFF
            else:
                if role not in values:
                    values[role] = initial(seed, call.name, role, plain[role])
                floats = library.convert(Tensor(plain[role].dims))
                pair = (floats, library.memory(floats, values[role])), (desc, memories[role])
                copy(library, *pair)
                # Packed weights cannot always be unpacked.
                if call.name.endswith("_weights") or not raw.DNNL_ARG_WEIGHTS <= role < raw.DNNL_ARG_BIAS:
                    copies.append(pair)
        library.execute(hint, memories)
        for floats, tensor in copies:
            copy(library, tensor, floats)
    return values


def changed(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    match value:
        case Tensor():
            return change(value)
        case Call(name, arguments):
            return Call(name, tuple(changed(each, change) for each in arguments))
    return [changed(each, change) for each in value] if isinstance(value, list) else value


def widened(tensor: Tensor) -> Tensor:
    """With f32 for the 16-bit types, which stock refuses on processors without instructions for them."""
    return replace(tensor, type="f32") if tensor.type in TOLERANCE else tensor


@functools.cache
def stock_library() -> Library:
    return Library(stock.prefix() / "lib/libdnnl.so.3")


def stock_values(case: runner.Case, calls: list[Call], tensors: list[dict[int, Tensor]], *, plainest: bool) -> Values:
    """Empty if stock refuses the problem."""
    case.doing(f"stock {calls}")
    for attempt in (calls, changed(calls, widened)):
        try:
            return run(stock_library(), case.seed, attempt, tensors, plainest=plainest)
        except Refusal:
            continue
        finally:
            stock_library().release()
    return {}


def difference(found: Values, expected: Values, types: dict[int, str]) -> str:
    """The first that is beyond the tolerance, in words."""
    tolerance = max(TOLERANCE.get(kind, TOLERANCE["f32"]) for kind in types.values())
    for role, wanted in expected.items():
        # Inputs reach 4, and sums of them may cancel. An integer may round the other way.
        allowed = tolerance * max(4, np.abs(wanted).max()) + (types[role] not in TOLERANCE)
        error = np.nan_to_num(np.abs(found[role] - wanted), nan=math.inf)
        at = np.unravel_index(error.argmax(), error.shape)
        if not error[at] <= allowed:
            return f"role {role} at {list(map(int, at))} is {found[role][at]}, stock has {wanted[at]}"
    return ""


def check(case: runner.Case) -> str:
    ours, calls = case.ours, Problems(case.seed).any_problem(case.only)
    case.doing(calls)
    tensors, hint = [], None
    try:
        for call in calls:
            hint = ours.describe(call, hint)
            descs = ours.tensors(hint, call)
            tensors.append({role: ours.plain(desc) for role, desc in descs.items() if role not in OPAQUE})
        found = run(ours, case.seed, calls, tensors)
    except Refusal as refusal:
        raise AssertionError(f"{refusal}: {ours.reason()}") from None

    types = {role: tensor.type for plain in tensors for role, tensor in plain.items()}
    if not (expected := stock_values(case, calls, tensors, plainest=False)):
        return "refused by stock"
    if not difference(found, expected, types):
        return "agree"
    # Stock's kernels have faults of their own. Its deconvolution is always a convolution's kernel, chosen by layout.
    layout = "any" if calls[0].name.startswith("deconvolution") else ""
    again = changed(calls, lambda tensor: tensor if tensor.layout == "any" else replace(tensor, layout=layout))
    text = difference(found, stock_values(case, again, tensors, plainest=True) or expected, types)
    case.doing(calls)
    assert not text, text
    return "agree with stock's reference only"


if __name__ == "__main__":
    # Stock needs its own C++ runtime, and NumPy has loaded the system's by now.
    if os.environ.get("LD_LIBRARY_PATH") != (folder := f"{stock.prefix()}/lib"):
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"LD_LIBRARY_PATH": folder})
    sys.exit(runner.main(__doc__, check))
