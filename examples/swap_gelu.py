"""Swap the GELU of a pretrained transformer for kgen's, and compare logits and time.

It needs `pip install transformers`, and downloads distilgpt2 (350 MB) on its first run.
"""

import copy

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import kgen
from kgen.cli.timing import race

NAME = "distilbert/distilgpt2"
TEXT = "A compiler turns a formula into a kernel, and the kernel is right for every float. "


def with_activation(model, layer):
    """A copy of the model that shares its weights."""
    changed = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    for block in changed.transformer.h:
        block.mlp.act = layer
    return changed


original = AutoModelForCausalLM.from_pretrained(NAME).eval()
tokens = AutoTokenizer.from_pretrained(NAME)(TEXT * 7, return_tensors="pt").input_ids
# GPT-2 was trained with the tanh form of GELU, which `transformers` spells in several operations.
models = {
    "as published": original,
    "PyTorch's fused GELU": with_activation(original, torch.nn.GELU(approximate="tanh")),
    "kgen": with_activation(original, kgen.torch.Module(kgen.activations.gelu_tanh)),
}

with torch.inference_mode():
    logits = {label: model(tokens).logits for label, model in models.items()}
    whole = race({label: lambda model=model: model(tokens) for label, model in models.items()}, rounds=5)
    hidden = torch.randn(tokens.numel(), 4 * original.config.n_embd)
    layers = {label: model.transformer.h[0].mlp.act for label, model in models.items()}
    alone = race({label: lambda layer=layer: layer(hidden) for label, layer in layers.items()})

reference = logits["as published"]
print(f"{tokens.numel()} tokens; the largest logit has the size {reference.abs().max():.0f}")
print(f"{'':22}{'model, ms':>10}{'GELU, us':>10}{'logits differ by':>18}{'same next tokens':>18}")
for label, values in logits.items():
    gap, same = (values - reference).abs().max(), torch.equal(values.argmax(-1), reference.argmax(-1))
    print(f"{label:22}{whole[label] * 1e3:10.1f}{alone[label] * 1e6:10.0f}{gap:18.1e}{same!s:>18}")
