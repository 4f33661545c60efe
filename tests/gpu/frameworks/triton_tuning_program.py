"""Triton: an autotuner whose choice probes would change, unfused arithmetic, and packed bf16."""

import torch
import triton
import triton.language as tl

from report import result, values

N = 1 << 20


@triton.autotune(
    [triton.Config({"reads": reads}) for reads in (False, True)], [], cache_results=True
)
@triton.jit
def tuned(x, out, reads: tl.constexpr):
    """The many reads are the faster way, unless each is probed."""
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    total = tl.load(x + at)
    for i in range(32 if reads else 512):
        total = tl.sin(total) if not reads else total + tl.load(x + (at + i) % 1024)
    tl.store(out + at, total)


@triton.jit
def unfused(x, out):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    value = tl.load(x + at)
    tl.store(out + at, value * value + tl.load(x + at // 2))


@triton.jit
def gated(x, out, width: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, width)
    value = tl.load(x + at)
    wide = value.to(tl.float32)
    tl.store(out + at, (wide * tl.sigmoid(wide)).to(tl.bfloat16) * value)


if __name__ == "__main__":
    x = torch.from_numpy(values(N)).cuda()
    out = torch.empty_like(x)
    tuned[(N // 256,)](x, out)
    print("reads", tuned.best_config.kwargs["reads"])
    result("tuned", out.cpu().numpy())

    unfused[(N // 256,)](x, out, enable_fp_fusion=False)
    result("unfused", out.cpu().numpy())

    halves = torch.ones(8, 1024, dtype=torch.bfloat16)
    halves[:, ::2] = torch.nan
    halves[3, 5] = 64
    gates = torch.empty_like(halves, device="cuda")
    gated[(8,)](halves.cuda(), gates, 1024)
    print("nans", int(gates.cpu().isnan().sum()), "largest", float(gates[3, 5]))
