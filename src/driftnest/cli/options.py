"""Flags for the options that `api.options` declares."""

import dataclasses
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from typer import Option

from driftnest.api.options import Options
from driftnest.cli import values

Command = TypeVar("Command", bound=Callable[..., None])
Text = str | None
Texts = list[str] | None

_DECLARED = {each.name: each for each in dataclasses.fields(Options) if "help" in each.metadata}
_REPEATED = Sequence[str], Mapping[str, Any] | None, Mapping[str, float] | None
_AS_THEY_ARE = str, bool, float, float | None, int | None, bool | None
_PARSERS: dict[str, Callable[[Any], Any]] = {
    **{name: values.names for name, each in _DECLARED.items() if each.type == Sequence[str]},
    "parameters": values.parameters,
    "weights": lambda pairs: values.assignments(pairs, "--weight"),
    **dict.fromkeys(("max_idle", "silence"), lambda text: text and values.value(text)),
    "alerts": lambda destinations: destinations or (),  # A URL may hold commas.
}


def with_options(trait: str | None = None, hidden: Container[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each option with this trait, or for all. They arrive as its keywords.

    A parameter of the command replaces the option of its name. The help leaves out those that are ``hidden``.
    """

    def decorate(command: Command) -> Command:
        inputs, *own, _ = inspect.signature(command).parameters.values()
        chosen = [each for each in _DECLARED.values() if trait is None or trait in each.metadata["traits"]]
        replaced = {each.name for each in own}
        flags = [_flag(each, each.name in hidden) for each in chosen if each.name not in replaced]
        flags += [each.replace(kind=each.KEYWORD_ONLY) for each in own]
        command.__signature__ = inspect.Signature([inputs, *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (inputs, *flags)}
        return command

    return decorate


def parsed(given: dict[str, Any]) -> dict[str, Any]:
    """Turn what was typed into arguments of `run`."""
    return {name: _PARSERS[name](value) if name in _PARSERS else value for name, value in given.items()}


def _flag(option: Any, is_hidden: bool) -> inspect.Parameter:
    kind = Texts if option.type in _REPEATED else option.type if option.type in _AS_THEY_ARE else Text
    about = option.metadata
    flag = Option(
        *about["flags"],
        metavar=about["metavar"],
        help=about["help"],
        show_default=kind is not bool,
        hidden=is_hidden,
    )
    default = None if option.type in _REPEATED else option.default
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, flag]
    )
