"""Train a small amplifier model in PyTorch, play a WAV file through it, and export it as C++.

python examples/amplifier.py [--input guitar.wav] [--output amplifier]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy import signal
from scipy.io import wavfile
from torch import nn

import kgen

RATE = 44_100


def guitar(notes, seed):
    """Plucked strings, a quarter of a second each, from soft to loud."""
    generator, t = np.random.default_rng(seed), np.arange(RATE // 4) / RATE
    pitches = 82.41 * 2 ** (generator.integers(0, 30, (notes, 1)) / 12)
    strings = sum(np.sin(2 * np.pi * k * pitches * t) * np.exp(-6 * k * t) / k for k in range(1, 13))
    return (generator.uniform(0.05, 0.5, (notes, 1)) * strings).ravel().astype(np.float32)


def amplifier(x):
    """What the model is to learn: a valve that clips unevenly, and a tone control that dulls the result."""
    clipped = np.tanh(6 * x + 0.4) - np.tanh(0.4)
    return signal.lfilter(*signal.butter(1, 3000, fs=RATE), 0.5 * clipped).astype(np.float32)


def train(steps):
    torch.manual_seed(0)
    cell, head = nn.LSTM(1, 12), nn.Linear(12, 1)
    optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=steps)
    dry = guitar(40, seed=0)
    pairs = torch.from_numpy(np.stack([dry, amplifier(dry)], axis=1))
    for _ in range(steps):
        x, y = pairs[torch.arange(96)[:, None] + torch.randint(len(dry) - 96, (32,))].split(1, dim=-1)
        errors = head(cell(x)[0]) + x - y
        optimizer.zero_grad()
        errors[24:].square().mean().backward()  # the state needs the first samples to catch up
        optimizer.step()
        schedule.step()
    return cell, head


def read(path):
    """The rate, and the channels mixed into one from -1 to 1."""
    rate, samples = wavfile.read(path)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = (samples - float(limits.min)) / 2 ** (limits.bits - 1) - 1
    return rate, samples.reshape(len(samples), -1).mean(axis=1, dtype=np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--input", type=Path, help="a WAV file of 44.1 kHz or more (default: one made here)")
    parser.add_argument("--output", type=Path, default="amplifier", help="the folder to write to")
    parser.add_argument("--steps", type=int, default=500, help="of training")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    if not arguments.input:
        arguments.input = arguments.output / "dry.wav"
        wavfile.write(arguments.input, RATE, guitar(12, seed=1))
    rate, audio = read(arguments.input)
    if rate < RATE:
        parser.error(f"{arguments.input} is at {rate} Hz, and the model needs {RATE} Hz or more")

    torch.set_num_threads(1)  # the layers are too small to share out
    model = kgen.stream.from_torch(train(arguments.steps), skip=True, sample_rate=RATE, name="amp")
    unheard = guitar(4, seed=2)
    want = amplifier(unheard)
    print(
        f"{model}\nError on new notes: {np.sum((model.process(unheard) - want) ** 2) / np.sum(want**2):.2%}"
    )

    model.set_sample_rate(rate)
    model.settle()
    start = time.perf_counter()
    for first in range(0, len(audio), 64):
        block = audio[first : first + 64]
        model.process(block, out=block)
    print(f"In blocks of 64: {len(audio) / rate / (time.perf_counter() - start):.0f} times real time")

    wavfile.write(arguments.output / "wet.wav", rate, audio)
    kgen.export([model], arguments.output, name="pedal")
    print(f"Wrote wet.wav, pedal.h and pedal.cpp in {arguments.output}")


if __name__ == "__main__":
    main()
