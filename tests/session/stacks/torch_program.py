"""PyTorch's operators and layers, on the CPU, around a kernel on the stand-in."""

import copy
import sys
import threading
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).with_name("site-packages")))
import framework  # noqa: E402

root = framework.torch_root()


class Block(torch.nn.Module):
    def forward(self, x):
        return root(x)  # Here: layer


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([Block(), Block()])
        self.shared = Block()
        self.head = torch.nn.Sequential(self.shared)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.head(self.shared(x))


model = copy.deepcopy(Model())
model.layers.insert(0, Block())
with torch.profiler.profile() as profile:
    model(torch.ones(1, requires_grad=True)).backward()
print(sum(each.count for each in profile.key_averages() if each.key == "framework::root"))

results = []


def in_thread():
    results.append(root(torch.ones(1, requires_grad=True)))  # Here: thread


thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
results[0].backward(-torch.ones(1))
