"""frameworks.py NAME [--fixed]: a fault in Triton, PyTorch or CuPy, on the line marked NAME."""

import sys

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer

BUG = int("--fixed" not in sys.argv)


def counting(*shape, dtype=torch.float32):
    return torch.arange(1, torch.Size(shape).numel() + 1).reshape(shape).to(dtype).cuda()


# ---- nan


@triton.jit
def softmax(scores, out, visible, N: tl.constexpr):
    i = tl.arange(0, N)
    s = tl.load(scores + i, mask=i < visible, other=-float("inf"))
    top = tl.max(s, 0)
    shifted = s - top  # Here: triton_empty_row
    e = tl.exp(shifted)
    tl.store(out + i, e / tl.sum(e, 0))


def triton_empty_row():
    out = torch.empty(256, device="cuda")
    softmax[(1,)](counting(256), out, 0 if BUG else 100, 256)
    return out


@triton.jit
def square(x, out, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    a = tl.load(x + at)
    product = tl.dot(a, a)  # Here: triton_product
    tl.store(out + at, product)


def triton_product():
    out = torch.empty(64, 64, device="cuda")
    square[(1,)](counting(64, 64, dtype=torch.bfloat16) * (1e20 if BUG else 1), out, 64)
    return out


def torch_entropy():
    p = counting(1000) - BUG
    logs = p.log()  # Here: torch_entropy
    return (p * logs).sum()


def torch_masked_row():
    hidden = torch.ones(8, 8, dtype=torch.bool, device="cuda").triu(1 - BUG)
    scores = counting(8, 8).masked_fill(hidden, -float("inf"))
    return scores.softmax(1).sum()  # Here: torch_masked_row


def torch_half_cast():
    x = counting(1000) * (100 if BUG else 1)
    narrow = x.half()  # Here: torch_half_cast
    return torch.nn.functional.layer_norm(narrow, (1000,))


def torch_flash_attention():  # Its twin is so large that it is assembled in parts.
    q = torch.full((1, 1, 256, 128), 1e20 if BUG else 1.0, dtype=torch.bfloat16, device="cuda")
    attention = torch.nn.functional.scaled_dot_product_attention
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
        return attention(q, q, q)  # Here: torch_flash_attention


def torch_cublas_overflow():
    x = torch.full((64, 64), 200.0 if BUG else 2.0, dtype=torch.half, device="cuda")
    product = x @ x  # Writes: torch_cublas_overflow
    return product.softmax(1)  # Here: torch_cublas_overflow


def torch_never_written():
    torch.full((4096,), float("nan")).cuda()
    cache = torch.empty(4096, device="cuda") if BUG else torch.zeros(4096, device="cuda")
    return cache * 0  # Here: torch_never_written


# The first NaN reaches a product, and the sigmoid before it overflows in both versions.
def torch_through_cublas():
    x = torch.sigmoid(-counting(64, 64))
    roots = (x - BUG).sqrt()  # Here: torch_through_cublas
    return (roots @ roots).tanh().sum()


def torch_nan_in_a_graph():
    x = counting(1000)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scaled = (x - BUG).reciprocal()  # Here: torch_nan_in_a_graph
        result = scaled - scaled.max()
    graph.replay()
    return result


# ---- out-of-bounds


@triton.jit
def fill(out, count, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, 1.0, mask=i < count)  # Here: triton_bad_mask


def triton_bad_mask():
    out = torch.empty(1000, device="cuda")
    fill[(4,)](out, 1000 + BUG, 256)
    return out


@triton.jit
def rows(x, out, stride, N: tl.constexpr):
    row = tl.load(x + tl.program_id(0) * stride + tl.arange(0, N))  # Here: triton_bad_stride
    tl.store(out + tl.program_id(0), tl.sum(row, 0))


def triton_bad_stride():
    x, _neighbour = counting(8, 128), counting(8, 128)
    out = torch.empty(8, device="cuda")
    rows[(8,)](x, out, 256 if BUG else 128, 128)
    return out


@triton.jit
def read_address(address, out, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(address.to(tl.pointer_type(tl.float32)) + i)  # Here: triton_freed_tensor
    tl.store(out + i, x)


def triton_freed_tensor():
    out, x = torch.empty(128, device="cuda"), counting(128)
    address = x.data_ptr()
    if BUG:
        del x
    read_address[(1,)](address, out, 128)
    return out


@triton.jit
def gather(table, out, last, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(table + tl.minimum(i, last))  # Here: triton_overrun_in_a_graph
    tl.store(out + i, x)


def triton_overrun_in_a_graph():
    x, out = counting(100), torch.empty(128, device="cuda")
    gather[(1,)](x, out, 98, 128)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gather[(1,)](x + 1, out, 99 + BUG, 128)
    graph.replay()
    return out


def torch_short_storage():
    x = counting(1000)
    x.untyped_storage().resize_(4000 - 400 * BUG)
    return torch._foreach_abs([x])[0][:900]  # Here: torch_short_storage


def cupy_overrun():
    import cupy

    code = """extern "C" __global__ void ones(float* out, int last) {
        if (threadIdx.x <= last) out[threadIdx.x] = 1;  // Here: cupy_overrun
    }"""
    out = cupy.zeros(100, dtype=cupy.float32)
    cupy.RawKernel(code, "ones")((1,), (128,), (out, cupy.int32(99 + BUG)))
    return out


# ---- hang


@triton.jit
def wait_for(flag):
    end = globaltimer() + 3_000_000_000
    while (tl.load(flag, volatile=True) == 0) & (globaltimer() < end):  # Here: triton_spin
        pass


def triton_spin():
    flag = torch.full((1,), 1 - BUG, device="cuda")
    wait_for[(2,)](flag)
    return flag.cpu()  # While this waits, no other thread can issue a copy.


print(globals()[sys.argv[1]]().flatten()[:100].tolist())
