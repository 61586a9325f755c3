"""Compares our MKL-DNN headers, and the descriptors that we fill, with those of stock 0.21."""

import contextlib
import ctypes
import itertools
import re
import shutil

import numpy as np
import pytest
from bindings import NUMBERS, Refused
from test_abi import OURS, STRICT, assert_same, preprocess, run

INCLUDES = '#include "mkldnn.h"\n#include "mkldnn_debug.h"\n'


def members(include):
    enums = re.findall(r"typedef enum \{(.*?)\} (mkldnn_\w+);", preprocess(include, source=INCLUDES), re.DOTALL)
    return {name: re.findall(r"(?<!= )mkldnn_\w+", body) for body, name in enums}


def test_values_layouts_and_signatures_are_stock(legacy_prefix, tmp_path):
    stock = legacy_prefix / "include"
    text = preprocess(stock, source=INCLUDES)
    expressions = [f"(long){name}" for names in members(stock).values() for name in names]
    expressions += ["TENSOR_MAX_DIMS", "MKLDNN_RNN_MAX_N_PARTS", "MKLDNN_VERSION_MAJOR", "MKLDNN_VERSION_MINOR"]
    for name in sorted(set(re.findall(r"\b(?:const_)?mkldnn_\w+_t\b", text))):
        expressions += [f"sizeof({name})", f"alignof({name})", f"typeid({name}).name()"]
    for body, name in re.findall(
        r"typedef struct \{([^}]*)\} (mkldnn_\w+);", re.sub(r"union \{.*?\}", "", text, flags=re.DOTALL)
    ):
        for field in re.findall(r"(\w+)(?:\[\w+\])?[;,]", body):
            expressions += [f"offsetof({name}, {field})", f"sizeof({name}().{field})"]
    functions = re.findall(r"\b(mkldnn_\w+) ?\(", text)
    assert len(functions) > 100 and "offsetof(mkldnn_memory_desc_t, layout_desc)" in expressions
    expressions += [f"typeid({name}).name()" for name in functions]
    assert_same(expressions, tmp_path, INCLUDES, stock)


def test_stock_cpp_header_compiles_on_ours(legacy_prefix, tmp_path):
    shutil.copy(legacy_prefix / "include/mkldnn.hpp", tmp_path)
    run("c++", "-std=c++11", *STRICT, "-I", OURS, "-I", tmp_path, "-xc++", "-", source='#include "mkldnn.hpp"\n')


def names(library, function, values):
    return [library.ask(f"{function}2str", ctypes.c_char_p, value) for value in values]


@pytest.mark.parametrize(
    ("function", "enum"),
    {
        "status": "status",
        "dt": "data_type",
        "rmode": "round_mode",
        "fmt": "memory_format",
        "prop_kind": "prop_kind",
        "prim_kind": "primitive_kind",
        "alg_kind": "alg_kind",
        "rnn_direction": "rnn_direction",
    }.items(),
)
def test_names_are_stock(on_both, legacy_prefix, function, enum):
    values = [NUMBERS[name] for name in members(legacy_prefix / "include")[f"mkldnn_{enum}_t"] if name in NUMBERS]
    # Stock has no names for its two newest functions.
    values = [value for value in values if value not in (NUMBERS["mkldnn_eltwise_exp"], NUMBERS["mkldnn_eltwise_gelu"])]
    ours, stock = on_both(names, function, [*values, 12345])
    assert ours == stock


def fields(library, memory):
    """What a memory's descriptor holds for the axes that it has, and its size."""
    desc = library.desc_of(memory)
    words, rank = desc.view(np.int32), desc.view(np.int32)[1]
    lists = [words[2:], words[16:], desc[112:].view(np.int64), desc[208:].view(np.int64), words[76:], words[88:]]
    return [values[:rank].tolist() for values in lists], words[[0, 1, 14, 15, 100]].tolist(), library.size(memory)


def formats(library, dims):
    """The fields of each format that takes these dimensions, and the pairs of formats that are equal."""
    plans = {}
    for layout in range(NUMBERS["mkldnn_x"], NUMBERS["mkldnn_wino_fmt"]):
        with contextlib.suppress(Refused):
            plan = library.plan_memory(library.describe("memory", len(dims), dims, "s8", layout))
            plans[library.format_of(plan)] = plan
    pairs = itertools.combinations(plans, 2)
    equal = {(a, b) for a, b in pairs if library.ask("memory_primitive_desc_equal", ctypes.c_int, plans[a], plans[b])}
    return {name: fields(library, plan) for name, plan in plans.items()}, equal


@pytest.mark.parametrize("dims", [[35, 37, 19, 5, 7, 2], [32, 48, 32, 1, 1, 1]], ids=str)
@pytest.mark.parametrize("rank", range(1, 7))
def test_every_format_is_filled_and_compared_as_stock_does(on_both, dims, rank):
    (ours, our_pairs), (stock, stock_pairs) = on_both(formats, dims[:rank])
    assert stock and {name: ours[name] for name in stock} == stock
    # Stock takes weights with a compensation for those without, and even for ones in other blocks.
    comparable = {name for name in stock if not name.endswith("s8s8")}
    assert {pair for pair in our_pairs ^ stock_pairs if set(pair) <= comparable} == set()


def view(library, layout, dims, offsets):
    whole = library.plan_memory(library.desc([2, 24, 3, 4], "f32", layout))
    try:
        return fields(
            library, library.tensor(library.create("view_primitive_desc_create", whole, dims, offsets), "dst")
        )
    except Refused as refusal:
        return refusal.args


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize(
    "box", [([2, 8, 3, 3], [0, 0, 0, 0]), ([1, 8, 2, 4], [1, 8, 1, 0]), ([2, 4, 3, 4], [0, 3, 0, 0])], ids=str
)
def test_views_are_filled_as_stock_does(on_both, layout, box):
    ours, stock = on_both(view, layout, *box)
    assert ours == stock
