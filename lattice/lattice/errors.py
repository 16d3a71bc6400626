"""The one exception for failures that a user can put right."""

from os import PathLike


class LatticeError(Exception):
    """An expected failure: where it is, what was found, and what to do about it."""

    def __init__(
        self,
        cause: str,
        cure: str = "",
        file: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(cause, cure, file, line)  # so that it survives pickling between workers
        self.cause = cause
        self.cure = cure
        self.file = None if file is None else str(file)
        self.line = line

    def __str__(self) -> str:
        place = [self.file] if self.file else []
        if self.line is not None:
            place.append(f"line {self.line}")
        found = f"{', '.join(place)}: {self.cause}" if place else self.cause
        return f"{found}\n{self.cure}" if self.cure else found
