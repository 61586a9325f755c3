"""Runs seeded problems of every primitive through this library and stock MKL-DNN 0.21, and compares the descriptors
that they fill and the results."""

import ctypes
import random

import numpy as np
import pytest
from bindings import Refused
from legacy_problems import PROBLEMS, Problem

CASES = 60
# Where descriptors have four bytes that belong to no field.
GAPS = {"convolution": 12, "eltwise": 12, "pooling": 12, "lrn": 12, "softmax": 828, "inner_product": 3276}


class Case(Problem):
    """One seed on one library. `found` gathers what must agree."""

    def __init__(self, library, seed):
        super().__init__(library, random.Random(seed))
        self.found = []

    def fill(self, name, arguments):
        # Stock leaves the entries past a tensor's rank uninitialised, so both fill from the same bytes.
        for desc in arguments:
            if isinstance(desc, np.ndarray) and len(desc) == 408:
                clear_unused(desc)
        operation = self.library.describe(name, *arguments)
        filled = operation.copy()
        for family, start in GAPS.items():
            if family in name:
                filled[start : start + 4] = 0
        if name.startswith("batch_normalization"):
            for index in range(2, 6):
                clear_unused(filled[8 + 408 * index :][:408])
        self.found.append(filled)
        return operation

    def run(self, plan, inputs, outputs, workspace=None, writes_workspace=False):
        """Outputs start with their tensors' values, and replace them."""
        library = self.library

        def memory(role, index, tensor):
            given, wanted = library.wrap(tensor.values, tensor.plain), library.memory(library.tensor(plan, role, index))
            return library.reorder(given, wanted, tensor.quantization)

        inputs, outputs = ([operand for operand in operands if operand[2]] for operands in (inputs, outputs))
        sources, results = [memory(*operand) for operand in inputs], [memory(*operand) for operand in outputs]
        if writes_workspace and (wanted := library.tensor(plan, "workspace")):
            workspace = library.memory(wanted)
        extra = [workspace] if workspace else []
        library.run(library.primitive(plan, sources + extra, results + extra))
        for result, (_, _, tensor) in zip(results, outputs, strict=True):
            tensor.values = library.reorder(result, library.wrap(np.empty_like(tensor.values), tensor.plain)).buffer
            self.found.append(tensor.values)
        return workspace


def clear_unused(desc):
    rank = desc.view(np.int32)[1]
    for start, width in [(8, 4), (64, 4), (112, 8), (208, 8), (304, 4), (352, 4)]:
        desc[start + rank * width : start + 12 * width] = 0
    if desc.view(np.int32)[15] == 1:
        desc[64:] = 0


def gemm(case):
    name, types = case.pick(
        ("sgemm", ["f32"] * 3), ("gemm_s8u8s32", ["s8", "u8", "s32"]), ("gemm_s8s8s32", ["s8", "s8", "s32"])
    )
    a, b, c = (case.tensor([40, 40], "nc", data_type).values for data_type in types)
    flags = [ctypes.c_char_p(case.pick(b"N", b"T", b"t")) for _ in range(2)]
    sizes, pitch = [np.int32([case.size(1, 40)]) for _ in range(3)], np.int32([40])
    alpha, beta = np.float32([case.pick(1, 2)]), np.float32([case.pick(0, 1, 3)])
    a *= 2
    if name == "sgemm":
        case.library.call(name, *flags, *sizes, alpha, a, pitch, b, pitch, beta, c, pitch)
    else:
        ao, bo = (np.int8([case.size(-3, 3) if name == "gemm_s8u8s32" else 0]) for _ in range(2))
        mode, offsets = ctypes.c_char_p(case.pick(b"F", b"R", b"C")), np.arange(1, 41, dtype=np.int32)
        case.library.call(name, *flags, mode, *sizes, alpha, a, pitch, ao, b, pitch, bo, beta, c, pitch, offsets)
    case.found.append(c)


def attempt(library, problem, seed):
    """What was found, and the status that cut it short if one did."""
    case = Case(library, seed)
    try:
        problem(case)
    except Refused as refusal:
        return case.found, refusal.args[0]
    return case.found, None


@pytest.mark.parametrize("problem", [*PROBLEMS, gemm])
def test_results_are_stock(on_both, problem):
    served = 0
    for seed in range(CASES):
        (ours, our_refusal), (stock, stock_refusal) = on_both(attempt, problem, seed)
        assert our_refusal is None and stock_refusal in (None, "unimplemented"), seed
        served += stock_refusal is None
        for index, (got, expected) in enumerate(zip(ours, stock, strict=stock_refusal is None)):
            tolerance = 2e-5 * max(1, abs(expected).max()) if expected.dtype == np.float32 else 0
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, err_msg=f"seed {seed}, finding {index}")
    assert served >= CASES // 2
