"""What a user may force, where the readers would otherwise detect it."""

from dataclasses import dataclass

from lattice.errors import LatticeError

# Each is the module of that name in `formats`. A file has the first that recognises it.
FORMATS = ("parquet", "json", "uer", "columns", "text")
# Each scheme's letters for the first, a middle and the last token of an entity, and an only one.
SCHEMES = {"BIO": "BIIB", "BMES": "BMES", "BIOES": "BIES", "BILOU": "BILU"}
SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: str | None = None
    encoding: str | None = None
    scheme: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise LatticeError(f"unknown format {self.format!r}", f"Use {', '.join(FORMATS)}.")
        if self.scheme is not None:
            object.__setattr__(self, "scheme", scheme_named(self.scheme))


def scheme_named(name: str) -> str:
    if name.upper() not in SCHEMES:
        raise LatticeError(f"unknown tag scheme {name!r}", f"Use {', '.join(SCHEMES)}.")
    return name.upper()
