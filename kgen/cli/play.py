"""Runs a sound file through a stream model, a block at a time."""

import copy
import io
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from tqdm import tqdm

from kgen.errors import KgenError
from kgen.stream import Model
from kgen.stream.arrays import Floats

_BLOCK = 1 << 15
_SUBTYPES = ("FLOAT", "PCM_24")  # the first that the output's format has; floats cannot clip


def play(model: Model, source: Path, output: Path, knobs: Sequence[float], resample: bool) -> None:
    """Each channel goes through a settled copy of the model."""
    if len(knobs) != model.inputs - 1:
        raise KgenError(
            f"Pass a --knob for each input after the audio: {model.inputs - 1}, not {len(knobs)}."
        )
    if output.exists() and output.samefile(source):
        raise KgenError(f"{output} is the input, and would be lost. Name another file to write.")
    with _naming(source), _opened(source) as sound:
        rate = _set_rate(model, sound.samplerate, resample)
        model.settle(*knobs)
        copies, peak = [copy.copy(model) for _ in range(sound.channels)], 0.0
        with _writing(output, rate, sound.channels * model.outputs) as written:
            for block in _blocks(sound, rate, source):
                held = np.broadcast_to(np.array(knobs, np.float32), (len(block), len(knobs)))
                signals = [np.column_stack([channel, held]) for channel in block.T]
                result = np.hstack(list(map(Model.process, copies, signals)))
                peak = max(peak, float(abs(result).max(initial=0)))
                written.write(result)
            if peak > 1 and written.subtype != "FLOAT":
                warnings.warn(f"The peak of {peak:.2f} is clipped. A .wav file would keep it.", stacklevel=1)


def _opened(path: Path) -> soundfile.SoundFile:
    """A writer that was cut off, or that wrote to a pipe, may leave a WAV file's length at 0."""
    with path.open("rb") as file:  # only by its descriptor can libsndfile read a pipe, or skip a tag
        sound = soundfile.SoundFile(os.dup(file.fileno()))
    if sound.frames or not sound.seekable():
        return sound
    sound.close()
    content = path.read_bytes()
    if len(content) > 8 + int.from_bytes(content[4:8], "little"):
        content = content.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)  # to the file's end
    return soundfile.SoundFile(io.BytesIO(content))


def _set_rate(model: Model, rate: int, resample: bool) -> int:
    """Gives the rate that the model runs at."""
    if model.sample_rate is None:
        if resample:
            raise KgenError(f"{model.name} does not say at which rate it was trained. Pass --model-rate.")
        return rate
    if resample:
        return round(model.sample_rate)
    try:
        model.set_sample_rate(rate)
    except KgenError as error:
        raise KgenError(f"{error}, as --resample does.") from None
    return rate


def _blocks(sound: soundfile.SoundFile, rate: int, path: Path) -> Iterator[Floats]:
    resampler = soxr.ResampleStream(sound.samplerate, rate, sound.channels)
    with tqdm(total=sound.frames, unit=" samples", unit_scale=True, disable=None, leave=False) as progress:
        while True:
            with _naming(path):
                block = sound.read(_BLOCK, "float32", always_2d=True)
            block[~np.isfinite(block)] = 0  # as the model reads them; resampling would spread them
            is_last = not len(block)
            yield block if rate == sound.samplerate else resampler.resample_chunk(block, last=is_last)
            progress.update(len(block))
            if is_last:
                return


@contextmanager
def _writing(path: Path, rate: int, channels: int) -> Iterator[soundfile.SoundFile]:
    """The file takes its name only once it is whole, so a failure leaves an older one as it was."""
    kind = "AIFF" if path.suffix.lower() == ".aif" else path.suffix[1:].upper()
    if kind not in soundfile.available_formats():
        raise KgenError(f"{path} does not end in the name of an audio format, such as .wav, .flac or .mp3.")
    if not path.parent.is_dir():
        raise KgenError(f"There is no folder {path.parent} to write {path.name} in.")
    subtype = next((each for each in _SUBTYPES if soundfile.check_format(kind, each)), None)
    with tempfile.TemporaryDirectory(prefix=".kgen-", dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with _naming(path), soundfile.SoundFile(partial, "w", rate, channels, subtype, format=kind) as sound:
            yield sound
        os.replace(partial, path)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise KgenError(f"{path}: {error.error_string}") from None
