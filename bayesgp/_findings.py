"""What a check reports, and advice that Python and the shell each put in their own words."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self


class Option:
    """A `method` of `fit`, or arguments of `gp_model`. It prints as the call that sets them."""

    def __init__(self, **arguments: Any) -> None:
        self.arguments = arguments

    def __str__(self) -> str:
        if "method" in self.arguments:
            return f"fit(model, {self.arguments['method']!r})"
        return f"gp_model(..., {', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


class Advice(str):
    """The text ``template.format(*parts)``, which keeps its parts so that the shell can word them as flags.

    A part is an `Option`, more `Advice`, or any value. `shell` replaces the template where a command has
    another way, or none. It serves as a remedy, and as the message of an error, a warning or a notice.
    """

    _template: str
    _parts: tuple[Any, ...]

    def __new__(cls, template: str, *parts: Any, shell: str | None = None) -> Self:
        advice = super().__new__(cls, template.format(*parts))
        advice._template, advice._parts = template if shell is None else shell, parts
        return advice

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return "{}", str(self)

    def for_shell(self, flags: Callable[[Option], str]) -> str:
        """Word it for the command line, given how to write an option."""

        def word(part: Any) -> Any:
            if isinstance(part, Advice):
                return part.for_shell(flags)
            return flags(part) if isinstance(part, Option) else part

        return self._template.format(*map(word, self._parts))


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a fit.

    Attributes
    ----------
    code : str
        A stable name for programs to test.
    message : str
        What was found.
    remedy : str
        What to do about it. One that names a call or an argument is `Advice`.
    subjects : tuple
        The rows, inputs or hyperparameters concerned.
    """

    code: str
    message: str
    remedy: str
    subjects: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"
