"""The readers that `options.FORMATS` lists, and the parts that several of them share."""

import logging
from functools import cache
from pkgutil import resolve_name

from lattice.corpus.formats.reader import CorpusFile, Reader
from lattice.corpus.options import FORMATS
from lattice.errors import no_effect

log = logging.getLogger(__name__)


def reader_for(file: CorpusFile) -> Reader:
    """The reader of the format that the user named, or else of the first that fits the file."""
    fitting = (name for name in FORMATS if _reader(name).recognizes(file))
    return _reader(file.options.format or next(fitting)).open(file)


def warn_of_idle_options(file: CorpusFile, reader: Reader) -> None:
    for option, value in vars(file.options).items():
        if value and option not in ("format", *reader.options):
            log.warning(no_effect(option, f"on {file.name}, which is read as {reader.format}"))
        elif value and option == "offsets" and file.purpose == "tag":
            log.warning(no_effect(option, f"on {file.name}, of which only the texts are read"))


@cache
def _reader(name: str) -> type[Reader]:
    reader: type[Reader] = resolve_name(f"{__name__}.{FORMATS[name]}")
    return reader
