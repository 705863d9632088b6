"""The schema of the saved format, as plain data. As a script, it rewrites the pinned file."""

import ast
import importlib
import json
import re
from pathlib import Path

import driftnest
from driftnest.storage import kinds
from driftnest.storage.declare import schema_of
from driftnest.storage.files import FORMAT_VERSION

PINNED = Path(__file__).with_name("schema.json")
PACKAGE = Path(driftnest.__file__).parent


def declarations():
    """Return the record of each `@saved` class, and each module-level record, by module and name."""
    records = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if not re.search(r"@saved|Record\(|\.extended\(", source):  # Other modules may need an extra.
            continue
        where = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        module = importlib.import_module(f"driftnest.{where}")
        for node in ast.parse(source).body:
            if isinstance(node, ast.ClassDef) and "saved" in map(ast.unparse, node.decorator_list):
                records[f"{where}.{node.name}"] = schema_of(getattr(module, node.name))
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                if isinstance(getattr(module, name, None), kinds.Record):
                    records[f"{where}.{name}"] = getattr(module, name)
    return records


def described(value, names):
    """Return a kind as text or JSON. A record that is declared by itself appears as its name."""
    match value:
        case kinds.Record():
            return names.get(value) or fields_of(value, names)
        case kinds.Number():
            return f"{value.dtype} from {value.low} to {value.high}" + " or NaN" * value.may_be_nan
        case kinds.Exactly():
            return " | ".join(map(repr, value.choices)) or value.kind.__name__
        case kinds.Table():
            return [f"{name}: {described(column, names)}" for name, column in value.columns.items()]
        case kinds.Array():
            return {"shape": " by ".join(map(str, value.shape)), "of": described(value.entry, names)}
        case kinds.Kind():
            return {type(value).__name__: described(vars(value), names)}
        case dict():
            return {name: described(item, names) for name, item in value.items()}
        case tuple() | list():
            return [described(item, names) for item in value]
    return getattr(value, "__name__", value)


def fields_of(record, names):
    return described(record.fields, names)


def schema():
    records = declarations()
    names = {record: name for name, record in records.items()}
    return {"version": FORMAT_VERSION} | {name: fields_of(record, names) for name, record in records.items()}


if __name__ == "__main__":
    PINNED.write_text(json.dumps(schema(), indent=1) + "\n", encoding="utf-8")
