"""Eager PyTorch. Each marked line makes a NaN from finite numbers."""

import torch


class Block(torch.nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.fc = torch.nn.Linear(8, 8)
        self.shift = shift

    def forward(self, x):
        y = self.fc(x).sigmoid()
        return (y - self.shift).sqrt()  # Here: layer


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([Block(0), Block(0), Block(2)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


torch.manual_seed(0)
print(Model().cuda()(torch.ones(4, 8, device="cuda")).isnan().sum().item())

points = torch.zeros(4, device="cuda", requires_grad=True)
roots = points.sqrt()  # Here: backward
with torch.profiler.profile(with_stack=True) as profile:
    roots.sum().backward()
print(points.grad.tolist(), any(each.key == "SqrtBackward0" for each in profile.key_averages()))

numerators, denominators = torch.zeros(4, device="cuda"), torch.ones(4, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    ratios = numerators / denominators  # Here: graph
denominators.zero_()
graph.replay()
print(ratios.tolist())
