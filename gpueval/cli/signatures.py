"""Turns the flags that io/request.py declares into the function signatures that typer reads."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from gpueval.io.flags import Default, Flag
from gpueval.io.request import FLAGS, Request, flags_of


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command as typer needs it, with a parameter for each flag that is declared for its name.

    A command with the parameter `request` gets its flags as one `Request`, and any other gets them as
    keywords. Parameters that are not declared flags keep their annotations, for typer to read.
    """
    written = signature(command).parameters
    flags = sorted(flags_of(command.__name__), key=_position_in_help)
    declared = {"request", *(flag.name for flag in flags)}
    parameters = [parameter for name, parameter in written.items() if name not in declared]
    parameters += map(_parameter_for, flags)

    def run(**values: Any) -> None:
        if "request" in written:
            command(Request.from_flags(values))
        else:
            command(**values)

    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run


def _position_in_help(flag: Flag) -> tuple[int, bool]:
    names = [declared.name for declared in FLAGS]
    return names.index(flag.listed_after or flag.name), flag.listed_after is not None


def _parameter_for(flag: Flag) -> Parameter:
    kind = typer.Argument if flag.positional else typer.Option
    spellings = [flag.spelling] if flag.type is bool else []  # or typer would add a --no- form
    return Parameter(
        flag.name,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if flag.default is Default.REQUIRED else flag.default,
        annotation=Annotated[flag.type, kind(*spellings, metavar=flag.metavar, help=flag.help)],
    )
