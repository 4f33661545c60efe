"""Triton. Each marked line makes a NaN or an Inf from finite numbers."""

import torch
import triton
import triton.language as tl


@triton.jit
def root(x):
    return tl.sqrt(x)  # Here: helper


@triton.jit
def kernel(values, out, N: tl.constexpr):
    x = tl.load(values + tl.arange(0, N))
    tl.store(out + 1 + tl.arange(0, N), root(x - 2))  # Here: inlined
    large = x * 3e38
    total = tl.sum(large)  # Here: sum
    tl.store(out, total)


out = torch.zeros(1025, device="cuda")
kernel[(1,)](torch.ones(1024, device="cuda"), out, 1024)  # Here: launch
print(out[:2].tolist())
