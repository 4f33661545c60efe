"""Blocks in the real frameworks. They need a GPU, and the installed wheel."""

import importlib.util
import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no GPU")


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"there is no {module}")


STARTS = {
    "first": "import ptxprobe, torch",
    "after_torch": "import torch, ptxprobe",
    "after_init": "import torch; torch.cuda.get_device_name(); import ptxprobe",
}


@needs("torch")
@pytest.mark.parametrize("start", STARTS)
def test_torchs_nan_is_traced_to_its_line_and_results_stay(script, start):
    text = f"""
    {STARTS[start]}
    x = torch.randn(4096, device="cuda")
    def step(x):
        y = x * 2
        return y.log().sum()
    plain = step(x.abs())
    for _ in range(2):
        with ptxprobe.probe("nan") as run:
            probed = step(x.abs())
            step(x)
        where = run.findings[0].where
        is_same = torch.equal(plain, probed)
        print(len(run.findings), where.line, where.op, run.summary["skipped"], is_same)
    """
    assert script(text).stdout == "1 5 aten::log [] True\n" * 2


@needs("triton")
def test_tritons_overrun_of_a_tensor_from_before_the_block(script):
    text = """
    import torch, triton, ptxprobe
    import triton.language as tl
    @triton.jit
    def fill(out, N: tl.constexpr):
        tl.store(out + tl.arange(0, N), 1.0)
    short, whole = torch.zeros(100, device="cuda"), torch.zeros(128, device="cuda")
    fill[(1,)](whole, 128)
    for out in (whole, short):
        with ptxprobe.probe("out-of-bounds") as run:
            fill[(1,)](out, 128)
        print([(each.where.line, "a tensor of 400 bytes" in each.message) for each in run.findings])
    """
    assert script(text).stdout == "[]\n[(5, True)]\n"


@needs("torch")
def test_code_that_was_compiled_and_captured_before_the_block(script):
    text = """
    import ptxprobe, torch
    @torch.compile(mode="reduce-overhead")
    def f(x):
        y = x + 1
        z = y.sqrt()
        return z * 3
    x = torch.full((1024,), -5.0, device="cuda")
    for _ in range(2):
        for _ in range(4):
            f(x)
        with ptxprobe.probe("nan") as run:
            f(x)
        print([each.where.line for each in run.findings])
    """
    assert script(text).stdout == "[5]\n" * 2


@needs("torch")
def test_profiles_follow_each_other_and_leave_cupti_to_torch(script):
    text = """
    import ptxprobe, torch
    x = torch.randn(1 << 26, device="cuda")
    for _ in range(2):
        with ptxprobe.profile() as run:
            for _ in range(100):
                x.mul_(1.0).sum()
        top = run.table("kernel_profile").to_pylist()[0]
        print(run.verdict["bound"], top["samples"] > 0, top["dram_use"] > 0.5, run.summary["gaps"])
    with torch.profiler.profile() as own:
        x.sum().item()
    print(sum(each.device_time_total for each in own.key_averages()) > 0)
    """
    assert script(text).stdout == "memory True True []\n" * 2 + "True\n"


@needs("jax")
def test_jax(script, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    text = """
    import jax, ptxprobe
    @jax.jit
    def f(x):
        return jax.numpy.sqrt(x - 2)
    x = jax.numpy.ones(1024)
    f(x)
    with ptxprobe.probe("nan") as run:
        f(x).block_until_ready()
    print([each.where.line for each in run.findings])
    """
    assert script(text).stdout == "[4]\n"


@needs("cupy")
def test_cupy(script):
    text = """
    import cupy, ptxprobe
    x = -cupy.ones(1024, "float32")
    with ptxprobe.probe("nan") as run:
        cupy.sqrt(x)
    print([each.where.line for each in run.findings])
    """
    assert script(text).stdout == "[4]\n"
