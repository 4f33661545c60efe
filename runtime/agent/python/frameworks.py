"""What ptxprobe needs of Triton, PyTorch and JAX. The agent runs it inside the program.

It tells the agent when an autotuner is timing kernels, which then run unprobed, and it gets PTX out
of the frameworks that would drop theirs. It leaves the environment, the frameworks' settings and
the user's caches as a plain run has them. Each framework's module is adapted once it is imported.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


class Agent:
    """The functions that interpreter.cpp exports."""

    def __init__(self) -> None:
        import ctypes  # Not at the top, which runs in the middle of loading an extension module.

        self._ctypes = ctypes
        self._library = ctypes.CDLL(None)
        self._library.ptxprobe_python_module_bytes.restype = ctypes.c_void_p
        self._library.ptxprobe_python_read_cache.restype = ctypes.c_void_p

    @contextlib.contextmanager
    def autotuning(self, is_xla: bool = False) -> Iterator[None]:
        self._library.ptxprobe_python_autotuning(1, is_xla)
        try:
            yield
        finally:
            self._library.ptxprobe_python_autotuning(-1, is_xla)

    def call(self, name: str, *arguments: int | bytes) -> None:
        """For a function that takes only pointers and sizes."""
        pointer = self._ctypes.c_void_p
        function = getattr(self._library, "ptxprobe_python_" + name)
        function(*[pointer(each) if isinstance(each, int) else each for each in arguments])

    def warn(self, text: str) -> None:
        self._library.ptxprobe_python_warn(text.encode(errors="replace"))

    def warn_of_version(self, name: str, cause: str, consequence: str) -> None:
        self.warn(f"this version of {name} is not known ({cause}), so {consequence}")

    def add_compiled(self, described: object) -> None:
        import json

        self.call("add_compiled", json.dumps(described).encode())

    def module_bytes(self, module: int) -> bytes:
        function = self._library.ptxprobe_python_module_bytes
        return self._bytes_from(function, self._ctypes.c_void_p(module))

    def add_ptx(self, module: int, ptx: bytes) -> None:
        self._library.ptxprobe_python_add_ptx(self._ctypes.c_void_p(module), ptx)

    def read_cache(self, key: str) -> bytes:
        return self._bytes_from(self._library.ptxprobe_python_read_cache, key.encode())

    def write_cache(self, key: str, value: bytes) -> None:
        size = self._ctypes.c_size_t(len(value))
        self._library.ptxprobe_python_write_cache(key.encode(), value, size)

    def _bytes_from(self, function: Function, argument: object) -> bytes:
        size = self._ctypes.c_size_t()
        start = function(argument, self._ctypes.byref(size))
        return self._ctypes.string_at(start, size.value)


agent = functools.cache(Agent)


def wrap(owner: object, name: str, wrapper: Function) -> None:
    """Replaces `owner.name` by a function that calls `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


# ---- Triton and Inductor


def run_unprobed(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    with agent().autotuning():
        return original(*args, **kwargs)


def adapt_triton(autotuner: ModuleType) -> None:
    wrap(autotuner.Autotuner, "_bench", run_unprobed)


def adapt_inductor_timers(benchmarking: ModuleType) -> None:
    classes = [benchmarking.Benchmarker]
    for each in classes:
        classes += each.__subclasses__()
        for name, method in list(vars(each).items()):
            if name.startswith("benchmark") and callable(method):
                wrap(each, name, run_unprobed)


def adapt_inductor_profiler(utils: ModuleType) -> None:
    wrap(utils, "do_bench_using_profiling", run_unprobed)


# ---- torch.profiler, which needs CUPTI for itself


def prepare_torch_profiler(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    agent().call("yield_cupti")
    return original(*args, **kwargs)


def adapt_torch_profiler(profiler: ModuleType) -> None:
    wrap(profiler, "_prepare_profiler", prepare_torch_profiler)


# ---- JAX. XLA's machine code holds its PTX if it is built with line information.

XLA_LINE_INFO = "xla_gpu_generate_line_info"


def needs_line_info(backend: Any) -> bool:
    is_users_choice = XLA_LINE_INFO in os.environ.get("XLA_FLAGS", "")
    return "cuda" in backend.platform_version and not is_users_choice


def compile_for_xla(original: Function, /, backend: Any, *args: Any, **kwargs: Any) -> Any:
    if "cuda" not in backend.platform_version:
        return original(backend, *args, **kwargs)
    arguments = (*args, *kwargs.values())
    options = next((each for each in arguments if hasattr(each, "env_option_overrides")), None)
    with agent().autotuning(is_xla=True):
        own = list(options.env_option_overrides) if options is not None else []
        if options is not None and needs_line_info(backend) and XLA_LINE_INFO not in dict(own):
            # The user's cache of kernels is for those without line information.
            more = [(XLA_LINE_INFO, True), ("xla_gpu_kernel_cache_file", "")]
            options.env_option_overrides = own + more
            try:
                return original(backend, *args, **kwargs)
            except Exception as error:
                if not any(name in str(error) for name, _ in more):  # This XLA knows them.
                    raise
            finally:
                options.env_option_overrides = own
        return original(backend, *args, **kwargs)


def adapt_jax_compiler(compiler: ModuleType) -> None:
    is_new = hasattr(compiler, "backend_compile_and_load")
    wrap(compiler, "backend_compile_and_load" if is_new else "backend_compile", compile_for_xla)


class ExecutableCache:
    """Stands in for JAX's persistent cache, whose executables have no line information."""

    def __init__(self, users: Any) -> None:
        self._users = users

    def get(self, key: str) -> bytes | None:
        kept = (
            getattr(sys.modules["jax"].config, "jax_persistent_cache_enable_xla_caches", "") or ""
        )
        # Compiling again makes the autotuner's choices again, unless they are kept too.
        if kept != "all" and "autotune" not in kept and (executable := self._users.get(key)):
            return bytes(executable)
        return agent().read_cache("jax " + key) or None

    def put(self, key: str, value: bytes) -> None:
        agent().write_cache("jax " + key, bytes(value))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._users, name)


def get_jax_cache(original: Function, /, backend: Any) -> Any:
    cache = original(backend)
    return ExecutableCache(cache) if cache is not None and needs_line_info(backend) else cache


def adapt_jax_cache(compilation_cache: ModuleType) -> None:
    wrap(compilation_cache, "_get_cache", get_jax_cache)


# ---- Adapting each module as it is imported

Adapter = Callable[[ModuleType], None]
ADAPTERS: dict[str, list[tuple[Adapter, str]]] = {}
adapted: dict[Adapter, ModuleType] = {}


def watch(module: str, adapter: Adapter, consequence: str) -> None:
    """`consequence` says what the user lacks if the adapter fails."""
    ADAPTERS.setdefault(module, []).append((adapter, consequence))


TIMES_PROBES = "its autotuner times probed kernels, and may choose otherwise"
watch("triton.runtime.autotuner", adapt_triton, TIMES_PROBES)
watch("torch._inductor.runtime.benchmarking", adapt_inductor_timers, TIMES_PROBES)
watch("torch._inductor.utils", adapt_inductor_profiler, TIMES_PROBES)
watch("torch.autograd.profiler", adapt_torch_profiler, "its profiler may clash with --stalls")
watch("jax._src.compiler", adapt_jax_compiler, "its kernels have no PTX")
watch("jax._src.compilation_cache", adapt_jax_cache, "its cache gets larger executables")


def adapt(name: str) -> None:
    if name not in sys.modules:  # Its import failed.
        return
    try:
        agent()
    except Exception:  # This Python has no ctypes, without which no framework runs.
        return
    for adapter, consequence in ADAPTERS[name]:
        if adapted.get(adapter) is sys.modules[name]:
            continue
        adapted[adapter] = sys.modules[name]
        try:
            adapter(sys.modules[name])
        except Exception as error:
            agent().warn_of_version(name, str(error), consequence)


class WatchedSpec(ModuleSpec):
    """importlib clears `_initializing` once the module has run. Unlike a wrapper around the loader,
    this also works for a module that is already half imported."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            self.__class__ = ModuleSpec  # type: ignore[assignment]
            adapt(self.name)


class Finder:
    def find_spec(self, name: str, *args: Any, **kwargs: Any) -> ModuleSpec | None:
        if name not in ADAPTERS:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, *args, **kwargs)):
                if type(spec) is ModuleSpec:
                    spec.__class__ = WatchedSpec
                return spec
        return None


def start() -> None:
    """The agent calls this last, and again if it has run more scripts."""
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
    for name in ADAPTERS.keys() & sys.modules.keys():
        spec = sys.modules[name].__spec__
        if spec is not None and getattr(spec, "_initializing", False):
            spec.__class__ = WatchedSpec
        else:
            adapt(name)
