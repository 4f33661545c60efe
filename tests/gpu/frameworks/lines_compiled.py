"""torch.compile. Each marked line makes a NaN or an Inf from finite numbers."""

import torch


@torch.compile
def two_logarithms(p):
    fine = (p + 1).log()
    below = p - 2
    wrong = below.log()  # Here: fused
    return (fine * wrong).sum(1)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(64, 64, bias=False)

    def forward(self, x):
        h = self.fc(x).tanh()
        squares = h * h
        return x + squares.sum(-1, keepdim=True).sqrt()  # Here: backward


print(two_logarithms(torch.linspace(0, 1, 4096).view(64, 64).cuda()).isnan().sum().item())
model = torch.nn.Sequential(Block()).cuda()
torch.compile(model)(torch.zeros(32, 64, device="cuda")).sum().backward()
print(model[0].fc.weight.grad.isnan().sum().item())
