"""The one exception for failures that a user can put right, and the hint that says how."""

import re
from collections.abc import Callable
from os import PathLike
from typing import Any, Self


def keyword(name: str, value: Any) -> str:
    """An option as Python code gives it."""
    return f"{name}=" if value is ... else f"{name}={value!r}"


class Hint(str):
    """A message that names options, so that each reader sees them in the form that they type.

    `Hint("Try {encoding}.", encoding="big5")` is the string `Try encoding='big5'.`, and the command
    line shows it as `Try --encoding big5.` The value `...` names an option without a value.
    """

    template: str
    options: dict[str, Any]

    def __new__(cls, template: str, /, **options: Any) -> Self:
        hint = super().__new__(cls, _filled(template, options, keyword))
        hint.template, hint.options = template, options
        return hint


Spelling = Callable[[str, Any], str]


def spelled(message: str, spelling: Spelling) -> str:
    """`message`, with any options that it names written by `spelling`."""
    if isinstance(message, Hint):
        return _filled(message.template, message.options, spelling)
    return message


def _filled(template: str, options: dict[str, Any], spelling: Spelling) -> str:
    # Not str.format: a template may quote a user's text, braces and all.
    def fill(field: re.Match[str]) -> str:
        return spelling(field[1], options[field[1]]) if field[1] in options else field[0]

    return re.sub(r"\{(\w+)\}", fill, template)


def no_effect(option: str, reason: str, **others: Any) -> Hint:
    """The warning for an option that was given in vain. `reason` may name the `others`."""
    return Hint(f"{{{option}}} has no effect {reason}.", **{option: ...}, **others)


class LatticeError(Exception):
    """An expected failure: where it is, what was found, and what to do about it."""

    def __init__(
        self,
        cause: str,
        hint: str = "",
        file: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(cause, hint, file, line)  # so that it survives pickling between workers
        self.cause = cause
        self.hint = hint
        self.file = None if file is None else str(file)
        self.line = line

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that the hint names, with the values that it suggests or `...`."""
        return dict(self.hint.options) if isinstance(self.hint, Hint) else {}

    def message(self, spelling: Spelling = keyword) -> str:
        place = [self.file] if self.file else []
        if self.line is not None:
            place.append(f"line {self.line}")
        cause, hint = spelled(self.cause, spelling), spelled(self.hint, spelling)
        found = f"{', '.join(place)}: {cause}" if place else cause
        return f"{found}\n{hint}" if hint else found

    def __str__(self) -> str:
        return self.message()
