"""Fills in the templates."""

import jinja2

from kgen.codegen.folder import TEMPLATES

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    undefined=jinja2.StrictUndefined,
    extensions=["jinja2.ext.do"],
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
# For plain C++ headers, whose braces are not Jinja's.
_environment.globals["verbatim"] = lambda name: (TEMPLATES / name).read_text(encoding="utf-8").strip()


def render(template: str, /, **values: object) -> str:
    return _environment.get_template(template).render(values)


def macro(template: str, name: str, *arguments: object) -> str:
    return str(getattr(_environment.get_template(template).module, name)(*arguments))
