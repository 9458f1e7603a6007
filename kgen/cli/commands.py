"""The subcommands, their options and their output."""

import io
import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import click
from tqdm import tqdm

import kgen
from kgen.cli.loading import load, load_activations, load_model, split
from kgen.codegen.function import vector_function
from kgen.codegen.names import identifier
from kgen.errors import KgenError
from kgen.exporting import files, generate
from kgen.ir.dtypes import DTYPES
from kgen.runtime import cache, compiler
from kgen.runtime.lowering import lowered
from kgen.runtime.target import current_target, runnable_targets
from kgen.system import host
from kgen.targets.records import EXPORT_TARGETS, TARGETS

T = TypeVar("T")

_sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a script to read.")
_dtype = click.option(
    "--dtype", type=click.Choice(list(DTYPES)), default="float32", show_default=True, help="The working type."
)
_target = click.option("--target", type=click.Choice(list(TARGETS)), help="[default: the best of this CPU]")
_size = click.option(
    "--size", type=click.FloatRange(0, 1), default=1, help="Picks from a .nam file's sizes.  [default: 1]"
)


class _Failure(click.ClickException):
    exit_code = 2  # 1 is for a check that ran and found a miss


class _Kgen(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have letters that its encoding lacks
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tqdm.write(f"Warning: {message}", sys.stderr)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly on this
            except (KgenError, OSError, TypeError, ValueError) as error:
                raise _Failure(str(error)) from None


@click.group(cls=_Kgen, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(kgen.__version__)
def main() -> None:
    """Compile formulas into accurate SIMD kernels, and inspect them.

    \b
    A SOURCE is one of:
      acts.py        every activation and stream model in a Python file
      acts.py:swish  one of them
      gelu           a function of the catalog, or `catalog` for all
      amp.nam        a stream model's file, for `export` and `play`
    """


@main.command()
@_sources
@click.option("-o", "--output", type=Path, default=".", help="The folder to write to.  [default: this one]")
@click.option("--name", help="Of the files and the namespace.  [default: the first file's stem, or acts]")
@click.option(
    "--target", "targets", multiple=True, type=click.Choice(list(EXPORT_TARGETS)), help="Keep only these."
)
@click.option("--dtype", "dtypes", multiple=True, type=click.Choice(list(DTYPES)), help="Keep only these.")
@click.option("--grad/--no-grad", default=True, help="Whether to add the derivative and the vjp.")
@click.option("--uniform", multiple=True, metavar="OPERAND", help="Pass this operand by value.")
@_size
@click.option(
    "--check", "only_check", is_flag=True, help="Write nothing, and exit 1 if files are out of date."
)
@_json
def export(
    sources: tuple[str, ...],
    output: Path,
    name: str | None,
    targets: tuple[str, ...],
    dtypes: tuple[str, ...],
    grad: bool,
    uniform: tuple[str, ...],
    size: float,
    only_check: bool,
    as_json: bool,
) -> None:
    """Write standalone C++.

    --target, --dtype and --uniform may be repeated. The portable target stays as the fallback, unless scalar
    takes its place, for a microcontroller.

    Example: kgen export acts.py -o out
    """
    stems = [path.stem for path, _ in map(split, sources) if path]
    name = name or [*stems, "acts"][0]
    texts = generate(
        load(sources, size), name, targets=targets or None, dtypes=dtypes or None, grad=grad, uniform=uniform
    )
    stale = files.out_of_date(texts, output)
    if not only_check:
        files.write(texts, output)
    paths = [output / file for file, text in texts.items() if text is not None or output / file in stale]
    done = {
        path: "out of date" if only_check else "written" if texts[path.name] else "removed" for path in stale
    }
    states = {str(path): done.get(path, "up to date") for path in paths}
    _print(states if as_json else "\n".join(f"{path}: {state}" for path, state in states.items()))
    sys.exit(bool(only_check and stale))


@main.command()
@_sources
@_dtype
@_target
@click.option("--full", is_flag=True, help="Show the whole C++ file, with its headers and loops.")
@_json
def show(sources: tuple[str, ...], dtype: str, target: str | None, full: bool, as_json: bool) -> None:
    """Show the formula, its derivative, the passes and the C++.

    Example: kgen show gelu --target avx2
    """
    shown = {}
    for name, f in _progress(load_activations(sources).items()):
        kernel, _ = lowered(f.request(dtype=DTYPES[dtype], target=target))
        shown[name] = {
            "formula": f.heading.formula,
            "derivative": f.grad.heading.formula,
            "passes": f.explain(dtype, target),
            "c++": f.source(dtype, target) if full else vector_function(kernel, identifier(name), f.heading),
        }
    sections = [
        f"{click.style(f'{name}: {title}', bold=True)}\n{text.rstrip()}"
        for name, parts in shown.items()
        for title, text in parts.items()
    ]
    _print(shown if as_json else "\n\n".join(sections))


@main.command()
@_sources
@_dtype
@_target
@click.option("--exhaustive", is_flag=True, help="Try every float32, for functions of one operand.")
@_json
def check(sources: tuple[str, ...], dtype: str, target: str | None, exhaustive: bool, as_json: bool) -> None:
    """Measure accuracy, and exit 1 on a miss.

    Example: kgen check acts.py --exhaustive
    """
    reports = {}
    for name, f in _progress(load_activations(sources).items()):
        reports[name] = f.check(dtype, exhaustive and len(f.required) <= 1, target)
        if not as_json:
            tqdm.write(f"{name} {reports[name]}")
    if as_json:
        _print({name: {"passed": report.passed, **asdict(report)} for name, report in reports.items()})
    sys.exit(not all(report.passed for report in reports.values()))


@main.command()
@_sources
@_dtype
@click.option(
    "--size", type=click.IntRange(1), default=65536, show_default=True, help="Elements in each array."
)
@click.option("--peer", "only", multiple=True, metavar="NAME", help="Time only these peers, such as numpy.")
@_json
def bench(sources: tuple[str, ...], dtype: str, size: int, only: tuple[str, ...], as_json: bool) -> None:
    """Time forward and backward beside the installed peers.

    The peers are NumPy (with SciPy), PyTorch, torch.compile, JAX and jax.nn. All get one thread.

    Example: kgen bench acts.py:swish --size 1000000
    """
    from kgen.cli.bench import measure, one_thread, table

    one_thread()
    found = load_activations(sources)
    passes = [(name, direction) for name in found for direction in ("forward", "backward")]
    times: dict[str, dict[str, dict[str, float]]] = {name: {} for name in found}
    for name, direction in _progress(passes):
        times[name][direction] = measure(found[name], DTYPES[dtype], size, direction == "backward", only)
    setting = {"size": size, "dtype": dtype, "target": current_target().name}
    title = "Microseconds for {size:,} {dtype} on one thread, with {target}".format_map(setting)
    _print({**setting, "seconds": times} if as_json else f"{title}\n{table(times)}")


@main.command()
@click.argument("source")
@click.option("-o", "--output", type=Path, help="The image: .png, .svg or .pdf.  [default: NAME.png]")
@click.option("--range", "span", type=(float, float), default=(-8, 8), show_default=True, metavar="LOW HIGH")
@_dtype
def plot(source: str, output: Path | None, span: tuple[float, float], dtype: str) -> None:
    """Draw a function, its derivative and their errors.

    kgen's error stands beside that of the formula as written, in NumPy. Other operands are held at their
    defaults, or at 1.

    Example: kgen plot gelu -o gelu.png
    """
    (name, f), *others = (found := load_activations([source])).items()
    if others:
        raise KgenError(f"{source} holds {', '.join(found)}. Name one, as in {source}:{name}.")
    if not -math.inf < span[0] < span[1] < math.inf:
        raise KgenError("--range takes two finite numbers, the lower first.")
    output = output or Path(f"{name}.png")
    try:
        from kgen.cli.plot import draw

        draw(f, name, span, DTYPES[dtype], output)
    except ModuleNotFoundError as error:
        raise KgenError(f'Plots need {error.name}: run `pip install ".[plot]"` in kgen\'s folder.') from None
    click.echo(f"{output}: written")


@main.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=Path)
@click.argument("output", type=Path)
@_size
@click.option("--knob", "knobs", type=float, multiple=True, help="Once for each input after the audio.")
@click.option("--resample", is_flag=True, help="Convert the sound to the model's rate, and write it at that.")
@click.option("--model-rate", type=click.IntRange(1), metavar="HZ", help="If the model's file does not say.")
def play(
    model: str,
    source: Path,
    output: Path,
    size: float,
    knobs: tuple[float, ...],
    resample: bool,
    model_rate: int | None,
) -> None:
    """Run a sound file through a stream model.

    Example: kgen play amp.nam guitar.wav out.wav
    """
    try:
        from kgen.cli.play import play
    except ModuleNotFoundError as error:
        raise KgenError(f'It needs {error.name}: run `pip install ".[audio]"` in kgen\'s folder.') from None
    found = load_model(model, size)
    found.sample_rate = model_rate or found.sample_rate
    play(found, source, output, knobs, resample)
    click.echo(f"{output}: written")


@main.command()
@_json
def info(as_json: bool) -> None:
    """Show the target, the compiler and the cache."""
    try:
        command = host.join_command(compiler.command())
    except KgenError as error:
        command = f"none. {error}"
    entries, size = cache.usage()
    facts = {
        "version": kgen.__version__,
        "target": current_target().name,
        "targets": [target.name for target in runnable_targets()],
        "compiler": command,
        "threads": kgen.get_num_threads(),
        "cache": str(cache.directory()),
        "cache_files": entries,
        "cache_bytes": size,
        "cache_limit_bytes": cache.limit(),
    }
    lines = [f"{key:18} {' '.join(fact) if isinstance(fact, list) else fact}" for key, fact in facts.items()]
    _print(facts if as_json else "\n".join(lines))


@main.group("cache")
def cache_group() -> None:
    """Manage the cache of compiled kernels."""


@cache_group.command()
def clear() -> None:
    """Remove kgen's own files from the cache, and no others."""
    click.echo(f"Removed {cache.clear()} files from {cache.directory()}")


def _progress(things: Iterable[T]) -> Iterator[T]:
    yield from tqdm(list(things), delay=1, disable=None, leave=False)


def _print(result: str | dict[str, Any]) -> None:
    if not isinstance(result, str):
        # JSON has no infinities or NaNs, so they become strings.
        result = json.dumps(json.loads(json.dumps(result), parse_constant=str), indent=2)
    click.echo(result)
