"""`probserve doctor`"""

from functools import partial
from typing import Annotated

import typer

from probserve.backends.diagnosis import compile_all, examine
from probserve.backends.protocol import GpuFailure
from probserve.errors import Error

_COMPILE = typer.Option(
    "--compile",
    metavar="ARCHITECTURE",
    help="Only compile every GPU kernel, for sm_90 (needs CuPy) or gfx942 (needs ROCm), say. "
    "Needs no card.",
)


def doctor(architecture: Annotated[str | None, _COMPILE] = None) -> None:
    """Test every device that is present, and say how to mend what is wrong."""
    say, complain = typer.echo, partial(typer.echo, err=True)
    try:
        is_well = examine(say) if architecture is None else compile_all(architecture, say, complain)
    except (Error, GpuFailure) as error:
        complain(f"probserve doctor cannot go on. {str(error).rstrip('.')}.")
        raise typer.Exit(2) from None
    if not is_well:
        raise typer.Exit(1)
