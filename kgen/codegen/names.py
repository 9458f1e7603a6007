"""Turns users' text into C++ identifiers and comments."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit
continue decltype default delete do double dynamic_cast else enum explicit export extern false float for
friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert
static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
typeof_unqual union unsigned using virtual void volatile while xor xor_eq"""
_MACROS = """alloca assert complex errno far i386 imaginary interface linux major math_errhandling max min
minor near noreturn offsetof pascal setjmp small std stderr stdin stdout unix va_arg va_copy va_end
va_start"""
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS}".split())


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
    """`text` as a name that is no keyword or standard type, and does not look like a macro."""
    name = spell(text)
    return f"{name}_" if name in _RESERVED or name.isupper() or re.search(r"^M_|^KGEN|_t$", name) else name


def identifiers(texts: Iterable[str], taken: str = "") -> list[str]:
    """Distinct identifiers, none of which matches the regular expression `taken`."""
    names: list[str] = []
    for text in texts:
        name = identifier(text)
        stem, count = name.removesuffix("_"), 1
        if re.fullmatch(taken, name):
            name = f"{stem}_"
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


_CONTINUATIONS = ("\\", "??/")
