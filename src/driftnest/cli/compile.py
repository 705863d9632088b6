"""`driftnest compile`."""

from typing import Annotated

from typer import Argument


def compile(
    algorithms: Annotated[
        list[str] | None,
        Argument(metavar="[ALGORITHM]...", help="Such as auto, acsc or topics. By default, all of them."),
    ] = None,
) -> None:
    """Compile for this processor now, so that no run has to. Use it when you build an image or a service."""
    from driftnest.cli.compiling import ALGORITHMS, compile_ahead
    from driftnest.cli.session import reporting, say

    with reporting():
        compile_ahead(algorithms or ALGORITHMS)
        say("Compiled.")
