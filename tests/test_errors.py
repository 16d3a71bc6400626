"""An error names the option that fixes it, in the form that its reader types."""

import logging
import pickle

import pytest

from lattice.errors import Hint, LatticeError
from lattice_cli.display.terminal import flag, reporting


@pytest.mark.parametrize(
    ("name", "value", "python", "shell"),
    [
        ("gaz_encoding", "big5", "gaz_encoding='big5'", "--gaz-encoding big5"),
        ("encoding", ..., "encoding=", "--encoding"),
        ("resume", True, "resume=True", "--resume"),
        ("output", ..., "output=", "-o"),
        ("settings", {"pool": False}, "settings={'pool': False}", "--set pool=false"),
    ],
)
def test_each_reader_sees_their_own_spelling(name, value, python, shell):
    made = LatticeError("bad", Hint(f"For {{this}}, use {{{name}}}.", **{name: value}), "a.txt", 3)
    error = pickle.loads(pickle.dumps(made))  # as from a worker
    assert error.options == {name: value}
    assert error.hint == f"For {{this}}, use {python}."
    assert str(error) == f"a.txt, line 3: bad\nFor {{this}}, use {python}."
    assert error.message(flag) == f"a.txt, line 3: bad\nFor {{this}}, use {shell}."


def test_a_warning_names_options_too(capsys):
    with reporting():
        logging.getLogger("lattice").warning(Hint("100% odd: try {scheme}.", scheme="BIO"))
    assert capsys.readouterr().err == "Warning: 100% odd: try --scheme BIO.\n"
