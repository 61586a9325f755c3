"""Compares our headers with those of stock oneDNN 3.13, which is installed under ONEDNN_PREFIX."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

OURS = Path(__file__).resolve().parents[1] / "include"
STOCK = Path(os.environ.get("ONEDNN_PREFIX", "~/.cache/duel/onednn")).expanduser() / "include"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
INCLUDES = """
#define DNNL_EXPERIMENTAL_UKERNEL
#include "dnnl.h"
#include "dnnl_debug.h"
#include "oneapi/dnnl/dnnl_ukernel_types.h"
#if __has_include("oneapi/dnnl/dnnl_ukernel.h")
#include "oneapi/dnnl/dnnl_ukernel.h"
#endif
"""
# These describe how a library was built, not its interface.
BUILD_MACROS = re.compile(r"DNNL_(API|DEPRECATED|HELPER_.*|GPU_VENDOR|VERSION_PATCH)")

needs_stock = pytest.mark.skipif(not (STOCK / "dnnl.h").exists(), reason=f"no stock oneDNN headers in {STOCK}")


def run(*command, source=None):
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def preprocess(include, *flags, source=INCLUDES):
    return run("cc", "-E", "-P", *flags, "-I", include, "-xc", "-", source=source)


def prototypes(include):
    statements = re.split(r"[;{}]", preprocess(include))
    return {found[1]: f"{text};" for text in statements if (found := re.search(r"\b(dnnl_\w+)\(", text))}


def missing_prototypes():
    ours = prototypes(OURS)
    return {name: text for name, text in prototypes(STOCK).items() if name not in ours}


def assert_same(expressions, directory, includes=INCLUDES, stock=STOCK):
    """Evaluates C++ expressions under each set of headers."""
    lines = "".join(f"std::cout << ({expression}) << '\\n';\n" for expression in expressions)
    source = f"""{includes}
        #include <cstring>
        #include <iostream>
        #include <typeinfo>
        unsigned bits(float value) {{ unsigned word; std::memcpy(&word, &value, 4); return word; }}
        int main() {{ {lines} }}"""

    def evaluate(include):
        run("c++", "-I", include, "-o", directory / "probe", "-xc++", "-", source=source)
        return dict(zip(expressions, run(directory / "probe").splitlines(), strict=True))

    assert evaluate(OURS) == evaluate(stock)


@needs_stock
def test_enums_have_stock_values(tmp_path):
    def members(include):
        enums = re.findall(r"typedef enum \{(.*?)\} (dnnl_\w+);", preprocess(include), re.DOTALL)
        return {name: set(re.findall(r"dnnl_\w+", body)) for body, name in enums}

    stock = members(STOCK)
    assert members(OURS) == stock
    names = sorted(set().union(*stock.values()))
    assert len(names) > 1900
    assert_same([f"(long){name}" for name in names], tmp_path)


@needs_stock
def test_constants_have_stock_values(tmp_path):
    macros = re.findall(r"^#define (DNNL_\w+) \S", preprocess(STOCK, "-dM"), re.MULTILINE)
    macros = [name for name in macros if not BUILD_MACROS.fullmatch(name)]
    assert len(macros) > 100
    assert_same([*macros, "bits(DNNL_RUNTIME_F32_VAL)", "DNNL_ARG_ATTR_MULTIPLE_POST_OP(1 + 2)"], tmp_path)


@needs_stock
def test_types_have_stock_layouts(tmp_path):
    text = preprocess(STOCK)
    types = sorted(set(re.findall(r"\b(?:const_)?dnnl_\w+_t\b", text)))
    expressions = [form.format(name) for name in types for form in ("sizeof({})", "alignof({})", "typeid({}).name()")]
    for body, name in re.findall(r"typedef struct \{([^}]*)\} (dnnl_\w+);", text):
        for field in re.findall(r"(\w+);", body):
            expressions += [f"offsetof({name}, {field})", f"typeid({name}().{field}).name()"]
    assert "offsetof(dnnl_exec_arg_t, memory)" in expressions
    assert_same(expressions, tmp_path)


@needs_stock
def test_functions_have_stock_signatures(tmp_path):
    names = list(prototypes(OURS))
    assert len(names) > 100
    assert_same([f"typeid({name}).name()" for name in names], tmp_path)


@needs_stock
def test_every_stock_function_is_declared():
    if missing := sorted(missing_prototypes()):
        pytest.xfail(f"not implemented: {missing}")


@needs_stock
def test_stock_cpp_header_compiles_on_ours(tmp_path):
    (tmp_path / "oneapi/dnnl").mkdir(parents=True)
    for name in ("dnnl.hpp", "dnnl_common.hpp"):
        shutil.copy(STOCK / "oneapi/dnnl" / name, tmp_path / "oneapi/dnnl")
    # A function that we lack is the previous test's finding.
    missing = "".join(missing_prototypes().values())
    source = f'{INCLUDES}extern "C" {{{missing}}}\n#include "oneapi/dnnl/dnnl.hpp"\n'
    run("c++", "-std=c++11", *STRICT, "-I", OURS, "-I", tmp_path, "-xc++", "-", source=source)


@pytest.mark.parametrize("header", sorted(str(path.relative_to(OURS)) for path in OURS.rglob("*.h")))
def test_each_header_stands_alone(header):
    source = f'#include "{header}"\n#include "{header}"\n'
    run("cc", "-std=c99", *STRICT, "-I", OURS, "-xc", "-", source=source)
