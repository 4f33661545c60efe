"""Training or inference steps of a stock model, with random weights. Prints one JSON line."""

import argparse
import contextlib
import fcntl
import json
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch  # type: ignore[import-not-found]
from liger_step import liger


def language_model(name: str, is_compiled: bool) -> Callable[[], Any]:
    import transformers  # type: ignore[import-not-found]

    with torch.device("cuda"):
        if name == "gpt2":
            model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
        else:
            model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=8))
        tokens = torch.randint(0, 32000, (8, 1024))
    model.to(torch.bfloat16)
    if is_compiled:
        model.compile()
    if name == "gpt2":
        return training(model, lambda: model(tokens, labels=tokens).loss)

    def forward() -> Any:
        with torch.no_grad():
            return model(tokens, labels=tokens).loss

    return forward


def resnet(is_compiled: bool) -> Callable[[], Any]:
    import torchvision  # type: ignore[import-not-found]

    with torch.device("cuda"):
        model = torchvision.models.resnet50().to(torch.bfloat16)
        images = torch.randn(128, 3, 224, 224, dtype=torch.bfloat16)
        labels = torch.randint(0, 1000, (128,))
    if is_compiled:
        model.compile()
    return training(model, lambda: torch.nn.functional.cross_entropy(model(images), labels))


def flash_attention() -> Callable[[], Any]:
    inputs = torch.randn(3, 4, 16, 2048, 128, dtype=torch.bfloat16, device="cuda").requires_grad_()

    def step() -> Any:
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
            output = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
        loss = output.square().mean()
        loss.backward()
        return loss

    return step


def training(model: Any, loss_of_batch: Callable[[], Any]) -> Callable[[], Any]:
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> Any:
        optimiser.zero_grad()
        loss = loss_of_batch()
        loss.backward()
        optimiser.step()
        return loss

    return step


@contextlib.contextmanager
def holding(lock_file: str | None, kind: int) -> Iterator[None]:
    with open(lock_file or "/dev/null") as lock:
        if lock_file:
            fcntl.flock(lock, kind)
        yield


def kernel_times(step: Callable[[], Any]) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(3):
            step()
        torch.cuda.synchronize()
    return {each.key: each.device_time_total / 3 for each in profile.key_averages()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    makers: dict[str, Callable[[], Callable[[], Any]]] = {
        "gpt2": lambda: language_model("gpt2", options.compiled),
        "llama": lambda: language_model("llama", options.compiled),
        "resnet": lambda: resnet(options.compiled),
        "liger": liger,
        "attention": flash_attention,
    }
    parser.add_argument("model", choices=makers)
    parser.add_argument("--compiled", action="store_true", help="for the first three")
    parser.add_argument("--profile-stacks", action="store_true", help="with torch.profiler")
    parser.add_argument("--steps", type=int, default=25, help="timed, after two others")
    parser.add_argument("--no-kernel-times", action="store_true", help="leave CUPTI alone")
    parser.add_argument("--turns", help="a lock file: runs warm up together, and are timed alone")
    parser.add_argument("--ends", help="a lock file: runs end together")
    parser.add_argument("--patience", type=int, default=0, help="seconds for warming up")
    options = parser.parse_args()
    losses: list[float] = []
    seconds: list[float] = []

    def take_steps(count: int) -> None:
        for _ in range(count):
            torch.cuda.synchronize()
            start = time.perf_counter()
            losses.append(step().item())
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)

    # No run ends while another is timed, since giving memory back stalls the GPU.
    with holding(options.ends, fcntl.LOCK_SH):
        with holding(options.turns, fcntl.LOCK_SH):
            signal.alarm(options.patience)
            torch.manual_seed(0)
            step = makers[options.model]()
            take_steps(2)
            if options.turns and not options.no_kernel_times:
                kernel_times(lambda: None)  # The profiler takes seconds to start.
            signal.alarm(0)
            torch.cuda.empty_cache()
        with holding(options.turns, fcntl.LOCK_EX):
            stacks = options.profile_stacks
            with torch.profiler.profile(with_stack=True) if stacks else contextlib.nullcontext():
                take_steps(options.steps)
            kernels = {} if options.no_kernel_times else kernel_times(step)
            torch.cuda.empty_cache()
    with holding(options.ends, fcntl.LOCK_EX):
        pass
    result = {"losses": losses, "first_s": seconds[0], "step_s": statistics.median(seconds[2:])}
    print(json.dumps({**result, "seconds": seconds, "kernel_us": kernels}))


if __name__ == "__main__":
    main()
