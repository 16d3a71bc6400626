"""`brat_text`, until its users import it from `files`."""

from lattice.corpus.discovery.files import brat_text

__all__ = ["brat_text"]
