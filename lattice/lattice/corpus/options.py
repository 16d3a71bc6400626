"""What a user may force, where the readers would otherwise detect it."""

from dataclasses import dataclass, fields
from typing import Any, Self

from lattice.errors import LatticeError

# Each format's reader, a class under formats/. A file has the first format that recognizes it.
# They are named, and not imported, so that the command line can list them and start quickly.
FORMATS = {
    "parquet": "parquet:Parquet",
    "brat": "standoff:Brat",
    "table": "table:Tables",
    "json": "json:Json",
    "uer": "uer:Uer",
    "columns": "columns:Columns",
    "chip": "standoff:Chip",
    "inline": "inline:Inline",
    "chunks": "chunks:Chunks",
    "text": "text:PlainText",
}
# Each scheme's letters for the first, a middle and the last token of an entity, and an only one.
SCHEMES = {"BIO": "BIIB", "BMES": "BMES", "BIOES": "BIES", "BILOU": "BILU"}
OFFSETS = ("code-points", "utf-16")  # what a span's offsets count
SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: str | None = None
    encoding: str | None = None
    scheme: str | None = None
    text_column: str | None = None
    offsets: str | None = None

    @classmethod
    def take(cls, keywords: dict[str, Any], **named: Any) -> Self:
        """The `named` options, and any others, which are removed from `keywords`."""
        own = [field.name for field in fields(cls) if field.name in keywords]
        return cls(**{name: keywords.pop(name) for name in own}, **named)

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise LatticeError(f"unknown format {self.format!r}", f"Use {', '.join(FORMATS)}.")
        if self.offsets is not None and self.offsets not in OFFSETS:
            raise LatticeError(f"unknown offsets {self.offsets!r}", f"Use {' or '.join(OFFSETS)}.")
        if self.scheme is not None:
            object.__setattr__(self, "scheme", scheme_named(self.scheme))


def scheme_named(name: str) -> str:
    if name.upper() not in SCHEMES:
        raise LatticeError(f"unknown tag scheme {name!r}", f"Use {', '.join(SCHEMES)}.")
    return name.upper()
