"""Turns users' text into C++ identifiers and comments."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

from kgen.system import host

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit
continue decltype default delete do double dynamic_cast else enum explicit export extern false float for
friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert
static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
typeof_unqual union unsigned using virtual void volatile while xor xor_eq"""
_MACROS = """alloca assert complex errno far i386 imaginary interface linux major math_errhandling max min
minor near noreturn offsetof pascal setjmp small std stderr stdin stdout unix va_arg va_copy va_end
va_start BUFSIZ DEBUG EDOM EOF ERANGE FALSE HUGE_VAL I INFINITY MAX MIN NAN NDEBUG NULL PI SNAN TRUE"""
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS}".split())
_HEADERS = (
    "ctype features fenv limits locale main math stddef stdint stdio stdlib string strings unistd wchar"
)
_CONTINUATIONS = ("\\", "??/")


def spell(text: str) -> str:
    """`text` in ASCII letters, digits and single underscores: `x_{1}` is x_1, and Greek is spelt out."""
    spelt = "".join(map(_spell_character, unicodedata.normalize("NFKD", text)))
    words = "_".join(re.findall("[A-Za-z0-9]+", spelt))
    return words if words[:1].isalpha() else f"x{words}"


def _spell_character(character: str) -> str:
    if character.isascii():
        return character
    if not character.isalnum():
        return "" if unicodedata.combining(character) else "_"
    letter = unicodedata.name(character, "").partition(" LETTER ")[2].replace("LAMDA", "LAMBDA")
    if not letter:
        return f"u{ord(character):x}"
    return letter.capitalize() if character.isupper() else letter.lower()


def identifier(text: str) -> str:
    """`text` as a name that is no keyword, common macro or standard type."""
    name = spell(text)
    return f"{name}_" if name in _RESERVED or re.search("^M_|^KGEN|^(FLT|DBL|INT|FP)_|_t$", name) else name


def is_in_c_library(name: str) -> bool:
    """Whether a namespace or a header of this name would clash with the C library's."""
    return name in _HEADERS.split() or hasattr(host.C_LIBRARY, name)


def parameter_names(texts: Iterable[str], taken: str) -> list[str]:
    """Distinct identifiers, none of which matches the regular expression `taken` or looks like a macro."""
    names: list[str] = []
    for text in texts:
        stem, count = spell(text), 1
        name = f"{stem}_" if re.fullmatch(taken, stem) or stem.isupper() else identifier(stem)
        while name in names:
            count += 1
            name = f"{stem}_{count}"
        names.append(name)
    return names


def comment(text: str, indent: str = "") -> str:
    """`text` as line comments that nothing in it can end or continue."""
    lines = []
    for written in text.expandtabs(4).splitlines():
        visible = "".join(character if character.isprintable() else " " for character in written)
        for line in textwrap.wrap(visible, 110, subsequent_indent="    ", break_on_hyphens=False) or [""]:
            # A backslash at the end, or its trigraph, would swallow the next line.
            lines.append(f"{indent}// {line}{' //' if line.endswith(_CONTINUATIONS) else ''}".rstrip())
    return "\n".join(lines)
