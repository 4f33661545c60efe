"""A step that runs liger-kernel's operators forward and backward, at the sizes of a Llama."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch  # type: ignore[import-not-found]

ROWS, HIDDEN, WIDE, VOCABULARY = 8192, 4096, 14336, 32000


def operator(module: str, name: str) -> Any:
    return getattr(import_module("liger_kernel.ops." + module), f"Liger{name}Function").apply


def liger() -> Callable[[], Any]:
    def random(*shape: int) -> Any:
        return torch.randn(shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)

    x, weight, bias = random(ROWS, HIDDEN), random(HIDDEN), random(HIDDEN)
    gate, up = random(ROWS // 2, WIDE), random(ROWS // 2, WIDE)
    q, k, angles = random(4, 32, 2048, 128), random(4, 8, 2048, 128), random(1, 2048, 128).detach()
    logits = random(ROWS // 4, VOCABULARY)
    labels = torch.randint(0, VOCABULARY, (ROWS // 4,), device="cuda")
    teacher = random(ROWS // 4, VOCABULARY).detach().float().log_softmax(1)
    calls: list[tuple[str, str, Callable[[], tuple[Any, ...]]]] = [
        ("rms_norm", "RMSNorm", lambda: (x, weight, 1e-6)),
        ("layer_norm", "LayerNorm", lambda: (x, weight, bias, 1e-6)),
        ("softmax", "Softmax", lambda: (x,)),
        ("swiglu", "SiLUMul", lambda: (gate.clone(), up.clone())),
        ("geglu", "GELUMul", lambda: (gate.clone(), up.clone())),
        ("rope", "Rope", lambda: (q.clone(), k.clone(), angles.cos(), angles.sin())),
        ("cross_entropy", "CrossEntropy", lambda: (logits.clone(), labels, None)),
        ("kl_div", "KLDivLoss", lambda: (logits.float().log_softmax(1), teacher.exp())),
        ("jsd", "JSD", lambda: (logits.float().log_softmax(1), teacher)),
    ]

    def step() -> Any:
        for module, name, arguments in calls:
            result = operator(module, name)(*arguments())
            loss = (result[0] if isinstance(result, tuple) else result).float().square().mean()
            loss.backward()
        return loss

    return step
