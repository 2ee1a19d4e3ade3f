"""`lvmesh review`."""

from contextlib import suppress
from pathlib import Path

import click

from lvmesh.cli import arguments as arg


@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, any free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address, as for an SSH tunnel.")
@arg.reader
def run_review(directory: Path, port: int, no_browser: bool, reader: str | None) -> None:
    """Check, correct and sign off a cohort, or one result, in the browser."""
    from lvmesh.review.server import ReviewServer

    server = ReviewServer(directory, port, reader)
    with suppress(KeyboardInterrupt):
        click.echo(server.address)
        click.echo("Open this address on this computer. Changes are saved at once. Ctrl-C stops.", err=True)
        if not no_browser:
            server.open_browser()
        server.serve_forever()
