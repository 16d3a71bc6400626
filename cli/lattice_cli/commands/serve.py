"""`lattice serve`"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from lattice.serving import Limits
from lattice_cli.options.lexicon import lexicon_options
from lattice_cli.options.model import F, device_option, tagger_options


def _limit(name: str, meaning: str) -> Callable[[F], F]:
    return click.option(
        f"--{name.replace('_', '-')}",
        type=click.IntRange(min=1),
        default=getattr(Limits, name),
        show_default=True,
        metavar="N",
        help=meaning,
    )


@click.command("serve")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="The address to listen on. 0.0.0.0 lets other machines connect, and needs a token.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="N",
    help="0 takes any free port.",
)
@click.option("--no-token", is_flag=True, help="Let other machines connect without a token.")
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    metavar="N",
    help="Processes that tag. They share the model's vectors.",
)
@_limit("max_body", "The most bytes in a request.")
@_limit("max_texts", "The most texts in a request.")
@_limit("max_length", "The most characters in a text.")
@_limit("max_queue", "The most characters that wait in a queue.")
@tagger_options
@device_option
@lexicon_options
def command(
    model: Path, host: str, port: int, no_token: bool, workers: int, **options: Any
) -> None:
    """Tag text over HTTP, with a page on which to try it.

    MODEL is a trained or exported model's folder, a dictionary file, or general. POST
    {"texts": ["…"]} to /predict. If LATTICE_TOKEN is set, each such request needs it as a bearer
    token. SIGHUP loads the model and its lists again.
    """
    limits = Limits(**{name: options.pop(name) for name in vars(Limits())})

    from lattice.serving.server import listen, serve
    from lattice_train import Tagger

    with listen(host, port, no_token=no_token) as listener:
        serve(partial(Tagger.load, model, **options), limits, listener, workers)
