"""What one server accepts."""

from dataclasses import dataclass

from lattice.errors import Hint, LatticeError

TOKEN_VARIABLE = "LATTICE_TOKEN"
BODY_SECONDS = 30  # for a body to arrive, so that a stalled client cannot hold up a shutdown


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_body: int = 1 << 20  # bytes in a request
    max_texts: int = 1000  # texts in a request
    max_length: int = 100_000  # characters in a text
    max_queue: int = 500_000  # characters in each queue

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                cause = Hint(f"{{{name}}} would refuse every request", **{name: value})
                raise LatticeError(cause, "Give 1 or more.")
