"""Eager PyTorch's attention and CUTLASS products, which have only machine code, and a NaN."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from report import result, values

N = 256


def tensor(*shape: int, seed: int) -> torch.Tensor:
    return torch.from_numpy(values(*shape, seed=seed)).bfloat16().cuda()


def show(name: str, output: torch.Tensor) -> None:
    result(name, output.cpu().float().numpy())


if __name__ == "__main__":
    inputs = [tensor(1, 2, N, 64, seed=seed) for seed in range(3)]
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
        with sdpa_kernel(backend):
            show(backend.name, torch.nn.functional.scaled_dot_product_attention(*inputs))

    groups = torch.tensor([N // 4, N], dtype=torch.int32).cuda()
    weights = tensor(2, N, N, seed=1).transpose(1, 2)
    show("grouped", torch._grouped_mm(tensor(N, N, seed=0), weights, offs=groups))

    rows = tensor(4, N, seed=0)
    rows[2] = 0
    show("normalised", rows / rows.norm(dim=1, keepdim=True))
