"""Which OpenMP calls reach the library."""

import os
import subprocess

import pytest

PLUGIN = """
#include <omp.h>
#include <oxidnn.h>
int threads(void) {
    omp_set_num_threads(5);
    return 10 * omp_get_max_threads() + oxidnn_get_max_threads();
}
"""
HOST = """
#include <dlfcn.h>
int main(int count, char **arguments) {
    void *plugin = dlopen(arguments[1], RTLD_NOW);
    return dlsym(plugin, "omp_get_max_threads") && count == 2 ? 1 : ((int (*)(void))dlsym(plugin, "threads"))();
}
"""


@pytest.mark.parametrize("runtime", [[], ["-fopenmp"]], ids=["without a runtime", "with one"])
def test_a_plugin_sets_the_threads(our_prefix, tmp_path, runtime):
    linking = [f"-L{our_prefix}/lib", f"-Wl,-rpath,{our_prefix}/lib", "-ldnnl", *runtime]
    for name, text, flags in [("plugin", PLUGIN, ["-shared", "-fPIC", *linking]), ("host", HOST, ["-ldl"])]:
        (tmp_path / f"{name}.c").write_text(text)
        subprocess.run(["cc", f"-I{our_prefix}/include", f"{name}.c", "-o", name, *flags], cwd=tmp_path, check=True)
    command, environment = ["./host", "./plugin", *runtime], os.environ | {"LD_DEBUG": "bindings"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 55
    binding = next(line for line in done.stderr.splitlines() if "./plugin" in line and "omp_set_num_threads" in line)
    assert ("libgomp" if runtime else "libdnnl") in binding
