"""Compiled code that makes layers, and so has Dynamo trace the agent's hooks."""

import importlib

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(3))
        self.head = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Tanh())

    def forward(self, x):
        for layer in self.layers[:2]:
            x = layer(x)
        x = self.head[1:](x)
        others = torch.nn.ModuleList([self.layers[2]])
        others.insert(0, self.head)
        others.insert(0, self.layers[0])
        del others[1]
        return others[1](others[0](x))


def backend(graph, _inputs):
    print("graph of", len(graph.graph.nodes))
    return graph.forward


torch.manual_seed(0)
model = torch.compile(Model(), backend=backend)
for name in ("wave", "mailbox"):  # A guard on what is imported would make it compile again.
    importlib.import_module(name)
    print(model(torch.ones(2)).tolist())
