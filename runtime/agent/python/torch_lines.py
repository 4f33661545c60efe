"""Lets the agent follow PyTorch's operators, and tells it the names of a model's layers.

The agent runs this in the namespace of frameworks.py.
"""

from __future__ import annotations

import os
import sys
import weakref
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frameworks import Function, agent, watch, wrap

# ---- PyTorch's operators

KNOWN_TORCH_VERSIONS = [(2, minor) for minor in range(4, 14)]
# Of `sequence_nr_` and `fwd_thread_id_` in at::RecordFunction, by whether it has the C++11 ABI.
RECORD_OFFSETS = {True: (200, 304), False: (176, 280)}
TORCH_SYMBOLS = (
    "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
    "_ZN2at14removeCallbackEm",
    "_ZNK2at14RecordFunction4nameEv",
    "_ZN2at15sequence_number4peekEv",
    "_ZN2at14RecordFunction15currentThreadIdEv",
)


def follow_operators(torch: ModuleType) -> None:
    import ctypes

    version = tuple(int(part) for part in str(torch.__version__).split(".")[:2])
    if version not in KNOWN_TORCH_VERSIONS:
        raise LookupError(str(torch.__version__))
    library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD)
    functions = [ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in TORCH_SYMBOLS]
    interface = (ctypes.c_uint64 * 7)(*functions, *RECORD_OFFSETS[torch._C._GLIBCXX_USE_CXX11_ABI])
    agent().call("follow_torch", ctypes.addressof(interface))


# ---- PyTorch's layers. Their names are noted as a model is built, so calling it costs nothing.

watched_layers: dict[int, weakref.ref[Any]] = {}


def watch_layer(layer: object) -> int:
    address = id(layer)
    if address not in watched_layers:
        # The callback may run as the interpreter ends, when this module's names are gone.
        call, forget = agent().call, watched_layers.pop

        def on_freed(_: object) -> None:
            forget(address)
            call("forget_layer", address)

        watched_layers[address] = weakref.ref(layer, on_freed)
    return address


def note_child(parent: Any, name: str, child: Any) -> None:
    if name == "_orig_mod":  # What torch.compile wraps a layer in keeps that layer's name.
        return
    # Dynamo would trace this, and break its graph at the agent's functions.
    if child is not None and not sys.modules["torch"].compiler.is_compiling():
        agent().call("adopt_layer", watch_layer(parent), watch_layer(child), name.encode())


def note_children_after(original: Function, /, parent: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(parent, *args, **kwargs)
    for name, child in parent.__dict__.get("_modules", {}).items():
        note_child(parent, name, child)
    return result


def follow_layers(torch: ModuleType) -> None:
    layers = torch.nn.modules
    agent().call("set_module_call", id(layers.Module._wrapped_call_impl.__code__))
    layers.module.register_module_module_registration_hook(note_child)
    # These give a layer children, or renumber them, without that hook.
    wrap(layers.Module, "__setstate__", note_children_after)
    for container in (layers.ModuleList, layers.Sequential):
        wrap(container, "insert", note_children_after)
        wrap(container, "__delitem__", note_children_after)


watch("torch", follow_operators, "`op` is null, and backward kernels lack their forward lines")
watch("torch", follow_layers, "`module` is null")
