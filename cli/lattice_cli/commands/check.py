"""`lattice check`"""

import sys
from pathlib import Path

import click

from lattice_cli.display.terminal import print_json
from lattice_cli.options import PATH


@click.command("check", short_help="Check a dataset or a model.")
@click.argument("data", metavar="DATA|MODEL", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
def command(data: Path, as_json: bool) -> None:
    """Check the dataset DATA, and show how well its lexicon covers the gold entities.

    Given a MODEL, check each of its files against its hash.

    The exit status is 1 if a check fails, and 0 if there are only warnings.
    """
    from lattice.report.checks.checking import check

    report = check(data).spelled()
    if as_json:
        print_json(report.to_dict())
    else:
        from lattice_cli.display.checks import print_report

        print_report(report)
    if report.status == "fail":
        sys.exit(1)
