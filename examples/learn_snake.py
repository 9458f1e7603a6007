"""Learn Snake's frequency for each channel, from signals that were made with known ones."""

import torch
from torch import nn

import kgen


@kgen.activation
def snake(x, alpha):
    return x + torch.sin(alpha * x) ** 2 / alpha


torch.manual_seed(0)
true_alpha = torch.tensor([0.5, 0.8, 1.5, 2.0])
signals = torch.randn(16, 4, 256)  # batch, channel, time
targets = snake(signals, true_alpha[:, None])

# alpha has the shape (4,), and dim=1 lines it up with the channels.
layer = kgen.torch.Module(snake, dim=1, alpha=nn.Parameter(torch.ones(4)))
optimizer = torch.optim.Adam(layer.parameters(), lr=0.02)

for step in range(301):
    loss = nn.functional.mse_loss(layer(signals), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step:3}: loss {loss.item():.2e}")

print("true alpha:  ", *(f"{alpha:.3f}" for alpha in true_alpha))
print("learnt alpha:", *(f"{alpha:.3f}" for alpha in layer.alpha))
