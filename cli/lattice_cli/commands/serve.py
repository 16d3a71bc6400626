"""`lattice serve`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from lattice.serving import Limits
from lattice_cli.options import PATH, count_option, device_option, lexicon_options, tagger_options


@click.command("serve")
@click.argument("model", type=PATH)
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
@count_option("--workers", "Processes that tag. They share the model's vectors.", 1)
@count_option("--max-body", "The most bytes in a request.", Limits.max_body)
@count_option("--max-texts", "The most texts in a request.", Limits.max_texts)
@count_option("--max-length", "The most characters in a text.", Limits.max_length)
@count_option("--max-queue", "The most characters that wait in a queue.", Limits.max_queue)
@tagger_options
@device_option
@lexicon_options
def command(
    model: Path, host: str, port: int, no_token: bool, workers: int, **options: Any
) -> None:
    """Tag text over HTTP, with a page on which to try it.

    MODEL is a trained or exported model's folder, a dictionary file, or `general`. POST
    {"texts": ["…"]} to /predict. If LATTICE_TOKEN is set, each such request needs it as a bearer
    token. SIGHUP loads the model and its lists again.
    """
    limits = Limits(**{name: options.pop(name) for name in vars(Limits())})

    from lattice.serving.server import listen, serve
    from lattice_train import Tagger

    with listen(host, port, no_token=no_token) as listener:
        serve(partial(Tagger.load, model, **options), limits, listener, workers)
