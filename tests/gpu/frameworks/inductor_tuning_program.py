"""torch.compile with its autotuner on: three calls of one pointwise kernel."""

import torch

from report import result, values

N = 256

if __name__ == "__main__":
    step = torch.compile(lambda x: x * 3 + 1, mode="max-autotune-no-cudagraphs")
    x = torch.from_numpy(values(N, N)).cuda()
    with torch.no_grad():
        for _ in range(3):
            x = step(x)
    result("compiled", x.cpu().numpy())
