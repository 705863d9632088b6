"""The public interface, read from the code. As a script, it adds what is new to the pinned list."""

import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import typer.main

from driftnest import StreamClusterer
from driftnest.cli import app

PINNED = Path(__file__).with_name("interface.json")
PACKAGES = "", ".metrics", ".datasets", ".evaluation", ".plot", ".integrations.river", ".integrations.spark"
MODULES = [importlib.import_module(f"driftnest{name}") for name in PACKAGES]
COMMANDS = typer.main.get_command(app)


def members(kind):
    """Return a class's own public attributes. What estimators share is listed once."""
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("driftnest.")]
    if kind is not StreamClusterer:
        bases = [base for base in bases if base not in StreamClusterer.__mro__]
    found = {name: value for base in bases for name, value in vars(base).items()}
    if issubclass(kind, StreamClusterer):
        found = {name: value for name, value in found.items() if name not in kind.__dataclass_fields__}
    elif dataclasses.is_dataclass(kind):
        found = dict.fromkeys(kind.__dataclass_fields__) | found
    return {
        name: value
        for name, value in found.items()
        if not name.startswith("_")
        and not (name.startswith("set_") and name.endswith("_request"))
        and ":meta private:" not in (value.__doc__ or "")
    }


def parameters(function):
    """Spell each parameter as in a signature, with a * before those that need their keyword."""
    is_result = dataclasses.is_dataclass(function) and not issubclass(function, StreamClusterer)
    if is_result or not (inspect.isfunction(function) or inspect.isclass(function)):
        return []
    if inspect.isclass(function) and issubclass(function, Exception | tuple):
        return list(getattr(function, "_fields", ()))
    return [
        "*" * (each.kind is each.KEYWORD_ONLY)
        + name
        + f"={each.default!r}" * (each.default is not each.empty)
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    ]


def flags(command):
    return [
        f"*{flag}={each.default!r}" if flag.startswith("-") else flag
        for each in command.params
        if not each.hidden
        for flag in each.opts + each.secondary_opts
    ]


def current():
    found = {"driftnest": flags(COMMANDS)}
    found |= {f"driftnest {name}": flags(command) for name, command in COMMANDS.commands.items()}
    for module in MODULES:
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{name}": parameters(member) for name, member in members(value).items()}
    return {name: [each.replace("PosixPath", "Path") for each in listed] for name, listed in found.items()}


def breaks(pinned, now):
    """Return the names at which a program written for the pinned interface could fail."""

    def still_works(old, new):
        new = [
            bare if (bare := each.partition("=")[0]) in old else each for each in new
        ]  # It gained a default.
        old_places, new_places = ([each for each in side if not each.startswith("*")] for side in (old, new))
        added = {each.lstrip("*") for each in new} - {each.lstrip("*") for each in old}
        return (
            new_places[: len(old_places)] == old_places
            and all(each in new or each[1:] in new for each in old)
            and all("=" in each for each in added)
        )

    return [name for name, old in pinned.items() if name not in now or not still_works(old, now[name])]


if __name__ == "__main__":
    if broken := breaks(json.loads(PINNED.read_text()), current()):
        raise SystemExit(f"These would break users' programs: {', '.join(broken)}")
    lines = (f"{json.dumps(name)}: {json.dumps(listed)}" for name, listed in sorted(current().items()))
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
