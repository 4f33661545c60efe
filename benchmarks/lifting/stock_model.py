"""stock_model.py gpt2|llama|resnet [--profile-stacks]: eager steps with random weights.

Prints one JSON line. With the option, torch.profiler takes stacks while the steps are timed.
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found]

TIMED_STEPS = 25


def language_model(name: str) -> Callable[[], Any]:
    import transformers  # type: ignore[import-not-found]

    with torch.device("cuda"):
        if name == "gpt2":
            model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
        else:
            model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=8))
        tokens = torch.randint(0, 32000, (8, 1024))
    model.to(torch.bfloat16)
    if name == "gpt2":
        return training(model, lambda: model(tokens, labels=tokens).loss)

    def forward() -> Any:
        with torch.no_grad():
            return model(tokens, labels=tokens).loss

    return forward


def resnet() -> Callable[[], Any]:
    import torchvision  # type: ignore[import-not-found]

    with torch.device("cuda"):
        model = torchvision.models.resnet50().to(torch.bfloat16)
        images = torch.randn(128, 3, 224, 224, dtype=torch.bfloat16)
        labels = torch.randint(0, 1000, (128,))
    return training(model, lambda: torch.nn.functional.cross_entropy(model(images), labels))


def training(model: Any, loss_of_batch: Callable[[], Any]) -> Callable[[], Any]:
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> Any:
        optimiser.zero_grad()
        loss = loss_of_batch()
        loss.backward()
        optimiser.step()
        return loss

    return step


def main() -> None:
    torch.manual_seed(0)
    step = resnet() if sys.argv[1] == "resnet" else language_model(sys.argv[1])
    losses, seconds = [], []
    is_profiled = "--profile-stacks" in sys.argv
    with torch.profiler.profile(with_stack=True) if is_profiled else contextlib.nullcontext():
        for _ in range(2 + TIMED_STEPS):
            torch.cuda.synchronize()
            start = time.perf_counter()
            losses.append(step().item())
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(3):
            step()
        torch.cuda.synchronize()
    kernels = {each.key: each.device_time_total / 3 for each in profile.key_averages()}
    result = {"losses": losses, "first_s": seconds[0], "step_s": statistics.median(seconds[2:])}
    print(json.dumps({**result, "kernel_us": kernels}))


if __name__ == "__main__":
    main()
