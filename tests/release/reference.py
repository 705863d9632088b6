"""The reference page, made from the code. As a script, it writes the page."""

import dataclasses
import inspect
import re
from pathlib import Path

from driftnest import StreamClusterer
from tests.release.interface import COMMANDS, MODULES, members, parameters

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
# An entry in scikit-learn's manner: a name and a type, and then an indented description.
TYPE = r"\{.*\}|[a-z].*[^.\n]|[A-Z]\w+(?: or \w+)*"
TYPED_ENTRY = re.compile(rf"(?m)^([\w, ]+) : ({TYPE})\n {{4}}")


def table(headings, rows):
    lines = headings, ["---"] * len(headings), *rows
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def call(name, function):
    listed = parameters(function)
    places = [each for each in listed if not each.startswith("*")]
    keywords = [each[1:] for each in listed if each.startswith("*")]
    has_call = listed or inspect.isfunction(function)
    return f"`{name}({', '.join(places + ['*'] * bool(keywords) + keywords)})`" if has_call else f"`{name}`"


def prose(value):
    """Return a docstring as Markdown, up to its examples."""
    text = inspect.cleandoc(value.__doc__ or "") if callable(value) or isinstance(value, property) else ""
    text = re.split(r"\n(?:Examples|References)\n-+\n|\nSee `StreamClusterer`", text)[0]
    text = re.sub(r"(?m)^(Parameters|Attributes)\n-+\n", r"\1:\n\n", text)
    text = TYPED_ENTRY.sub(r"- `\1` (\2): ", text)
    return re.sub(r"(?m)^([\w, ]+) : ", r"- `\1`: ", text).strip()


def estimator_parts(kind):
    inherited = {} if kind is StreamClusterer else StreamClusterer.__dataclass_fields__
    own = [field for field in dataclasses.fields(kind) if field.name not in inherited]
    rows = (
        (
            f"`{field.name}`",
            f"`{field.default!r}`",
            field.metadata["allowed"].description,
            field.metadata["help"],
        )
        for field in sorted(own, key=lambda field: field.kw_only is True)
    )
    places = [each.split("=")[0] for each in parameters(kind) if not each.startswith("*")]
    yield prose(kind).split("\nParameters:")[0].strip()
    if kind is not StreamClusterer:
        yield f"`{kind.__name__}({', '.join([*places, '*, ...'])})` is a `StreamClusterer`, and also takes:"
    yield table(("parameter", "default", "values", "meaning"), rows)


def entry(name, value):
    yield f"### {name}"
    if inspect.isclass(value) and issubclass(value, StreamClusterer):
        yield from estimator_parts(value)
    else:
        yield from (call(name, value) if parameters(value) else "", prose(value))
    described = prose(value) if inspect.isclass(value) and not issubclass(value, StreamClusterer) else None
    items = []
    for member, part in members(value).items() if inspect.isclass(value) else ():
        if inspect.isfunction(part) or isinstance(part, property):
            text = prose(part).replace("Parameters:\n\n", "").replace("\n\n", "\n").replace("\n", "\n  ")
            items.append(f"- {call(member, part)}{': ' * bool(text)}{text}")
        elif described is not None and member not in described and not issubclass(value, tuple):
            items.append(f"- `{member}`")
    yield "\n".join(items)


def options(command):
    for each in command.params:
        if each.hidden:
            continue
        names = " ".join(f"`{flag}`" for flag in each.opts + each.secondary_opts)
        is_option = each.param_type_name == "option"
        shown = "" if each.default is None or isinstance(each.default, bool) else f" Default: {each.default}."
        yield (
            f"{names} {each.metavar or ''}".strip() if is_option else each.name.upper(),
            f"{each.help or ''}{shown}".strip(),
        )


def page():
    parts = [
        "# Reference",
        "This page is made from the code. All that it lists is [stable](compatibility.md).",
    ]
    parts.append("## Commands")
    for name, command in COMMANDS.commands.items():
        parts += f"### driftnest {name}", command.help, table(("option", "meaning"), options(command))
    for module in MODULES:
        parts += f"## {module.__name__}", module.__doc__
        for name in module.__all__:
            parts += entry(name, getattr(module, name))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
