from lattice.drawing.languages import *  # noqa: F403
