"""Train on lattice datasets, and tag text.

`__init__.pyi` lists the public names. Each loads on first use, so that tagging with a
dictionary needs no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
