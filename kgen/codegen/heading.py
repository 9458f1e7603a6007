"""The comment that says what a kernel computes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    """Free text from the user. It only ever ends up in comments."""

    name: str
    formula: str = ""
    doc: str = ""

    def __str__(self) -> str:
        title = f"{self.name} = {self.formula}" if self.formula else self.name
        return f"{title}\n\n{self.doc}" if self.doc else title
