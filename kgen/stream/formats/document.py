"""JSON as model files have it, with errors that say what is wrong."""

import json
import math
from collections import Counter
from typing import Any, TypeVar

from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.stream.graph import Item

T = TypeVar("T")
Document = dict[str, Any]
Overrides = dict[int, Activation]  # by a layer's position; a reader removes those that it uses
Reading = tuple[list[Item], dict[str, Any]]  # a Model's layers and options

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


def parse(content: bytes) -> Any:
    # Only notes such as the author's name are ever outside ASCII, so a stray byte does no harm.
    text = content.decode(json.detect_encoding(content), errors="replace")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise KgenError("the file is empty") from None
        if not text.lstrip().startswith(("{", "[")):
            raise KgenError(
                "it is not JSON. For a PyTorch checkpoint, use from_torch on its module"
            ) from None
        unclosed = text.count("{") > text.count("}") or text.count("[") > text.count("]")
        cause = f"it is cut off after {len(content):,} bytes" if unclosed else "it is not valid JSON"
        raise KgenError(f"{cause} ({error})") from None
    except (RecursionError, ValueError) as error:
        raise KgenError(f"its JSON cannot be read ({error})") from None


def entry(document: Any, key: str, kind: type[T], default: T | None = None) -> T:
    if not isinstance(document, dict):
        raise KgenError(f"it should be an object with {key!r}, and is {document!r:.40}")
    value = _present(document, key, default)
    if not isinstance(value, kind):
        raise KgenError(f"{key!r} should be {_KINDS[kind]}, and is {value!r:.40}")
    return value


def number(document: Document, key: str, default: float | None = None) -> float:
    """Some writers put numbers in quotes."""
    return as_number(key, _present(document, key, default))


def as_number(name: str, value: Any) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise KgenError(f"{name!r} should be a finite number, and is {value!r:.40}")


def as_size(name: str, value: Any) -> int:
    size = as_number(name, value)
    if size < 1 or not size.is_integer():
        raise KgenError(f"{name!r} should be a positive whole number, and is {value!r:.40}")
    return int(size)


def size(document: Document, key: str, default: int | None = None) -> int:
    return as_size(key, _present(document, key, default))


def flag(document: Document, key: str) -> bool:
    if (value := number(document, key, 0)) not in (0, 1):
        raise KgenError(f"{key!r} is {value:g}, and only 0 and 1 are supported")
    return bool(value)


def skip_flag(document: Document, key: str, inputs: int, outputs: int) -> bool:
    """These formats add input 0 to every output, as a Model does only with one input or one output."""
    if (skip := flag(document, key)) and min(inputs, outputs) > 1:
        raise KgenError(f"{key!r} is not supported with {inputs} inputs and {outputs} outputs")
    return skip


def _present(document: Document, key: str, default: object) -> Any:
    value = default if document.get(key) is None else document[key]
    if value is None:
        raise KgenError(f"{key!r} is missing")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    document = dict(pairs)
    if len(document) < len(pairs):
        raise KgenError(
            f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.40} appears twice"
        )
    return document
