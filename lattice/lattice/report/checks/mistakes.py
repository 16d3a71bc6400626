from lattice.report.mistakes import *  # noqa: F403
