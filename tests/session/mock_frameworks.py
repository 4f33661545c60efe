"""Mocks of the frameworks, with just the functions that the agent wraps, on the stand-in driver.

mock_frameworks.py FOLDER CASE writes them to FOLDER, imports them and runs one case.
"""

import importlib
import os
import sys
import threading
import types
from pathlib import Path

PTX = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry k(.param .u64 out) {
  .reg .u64 %p;
  ld.param.u64 %p, [out];
  st.global.u32 [%p], 0;
  ret;
}"""

SOURCES = {
    "triton/runtime/autotuner.py": """
class Autotuner:
    def _bench(self, call): call()
""",
    "torch/_inductor/runtime/benchmarking.py": """
class Benchmarker:
    def benchmark(self, call): call()
class InductorBenchmarker(Benchmarker):
    def benchmark_gpu(self, call): call()
""",
    "torch/_inductor/utils.py": "",
    "jax/_src/compiler.py": """
def backend_compile_and_load(backend, module, options):
    return module(dict(options.env_option_overrides))
""",
}


def load(name):
    package = importlib.import_module(name.partition(".")[0])
    importlib.import_module("ctypes")  # A framework loads extension modules as it is imported.
    return importlib.import_module(name.removeprefix(package.__name__), package.__name__)


def launcher():
    import ctypes

    driver = ctypes.CDLL("libcuda.so.1")
    context, module, kernel, out = (ctypes.c_void_p() for _ in range(4))
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuModuleLoadData(ctypes.byref(module), PTX) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"k") == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(out), ctypes.c_size_t(4)) == 0

    def launch():
        arguments = ctypes.pointer(ctypes.pointer(out))
        assert driver.cuCtxSetCurrent(context) == 0
        assert driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
        assert driver.cuCtxSynchronize() == 0

    return launch


def tuning():
    """Three trials, and two launches: one from another thread during a trial, and one after."""
    autotuner = load("triton.runtime.autotuner").Autotuner()
    benchmarker = load("torch._inductor.runtime.benchmarking").InductorBenchmarker()
    launch = launcher()

    def trial():
        launch()
        other = threading.Thread(target=launch)
        other.start()
        other.join()

    autotuner._bench(trial)
    benchmarker.benchmark(launch)
    benchmarker.benchmark_gpu(launch)
    try:
        autotuner._bench(lambda: 1 / 0)
    except ZeroDivisionError:
        launch()


def xla():
    """Prints whether a new and an old XLA compile with line information, and the options after."""
    os.environ.setdefault("XLA_FLAGS", "--own")
    compiler = load("jax._src.compiler")
    backend = types.SimpleNamespace(platform_version="cuda 13000")
    options = types.SimpleNamespace(env_option_overrides=[("own", 1)])

    def new(given):
        return given.get("xla_gpu_generate_line_info", False)

    def old(given):
        if new(given):
            raise RuntimeError("No such compile option: 'xla_gpu_generate_line_info'")
        return False

    results = [compiler.backend_compile_and_load(backend, xla, options) for xla in (new, old)]
    print(os.environ["XLA_FLAGS"], *results, options.env_option_overrides)


def unknown_version():
    load("torch._inductor.utils")
    launcher()()


if __name__ == "__main__":
    for name, text in SOURCES.items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        Path(sys.argv[1], name.partition("/")[0], "__init__.py").touch()
    sys.path.insert(0, sys.argv[1])
    globals()[sys.argv[2]]()
