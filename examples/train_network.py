"""Teach a small PyTorch network to tell two spirals apart, with an activation that PyTorch does not have."""

import math

import torch
from torch import nn

import kgen


@kgen.activation
def serf(x):
    return x * math.erf(math.log(1 + math.exp(x)))


def spirals(count):
    """Points on two interleaved arms, and the arm of each."""
    arm, radius = torch.randint(2, (count,)), torch.rand(count) * 0.9 + 0.1
    angle = 3 * math.pi * radius + math.pi * arm
    points = 3 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points + 0.05 * torch.randn(count, 2), arm


torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(2, 64), kgen.torch.Module(serf), nn.Linear(64, 64), kgen.torch.Module(serf), nn.Linear(64, 2)
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for step in range(401):
    points, arms = spirals(256)
    loss = nn.functional.cross_entropy(model(points), arms)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step:3}: loss {loss.item():.4f}")

points, arms = spirals(2000)
print(f"accuracy on new points: {(model(points).argmax(1) == arms).float().mean():.3f}")
