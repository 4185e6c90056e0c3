"""Settings whose values are tables: dicts in Python, tables in TOML, and JSON as an option."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, ValidationInfo

MAY_NAME_FILES = "may name files"  # marks the annotation of a table that reads them at once
FOLDER = "folder"  # in a validation's context: where files are looked for, or None if nowhere
_NAME = re.compile(r"[^\W_]([\w -]{0,30}\w)?")
_Validator = Callable[[Any, ValidationInfo], Any]


def file_named(name: str | Path, info: ValidationInfo) -> Path:
    """Return the file that a table names, unless it came from a peer."""
    if (folder := (info.context or {}).get(FOLDER, Path())) is None:
        raise ValueError("a peer cannot name a file")
    return Path(folder) / Path(name).expanduser()


def table_of(kind: type[BaseModel]) -> _Validator:
    """Return a validator that gives a model's fields as plain JSON values."""

    def validate(value: Any, info: ValidationInfo) -> dict[str, Any] | None:
        if value is None:
            return None
        try:
            model = kind.model_validate(_from_option(value), context=info.context)
        except ValidationError as error:
            problem = error.errors()[0]
            where = "".join(f"{part}: " for part in problem["loc"][:1])
            raise ValueError(where + problem["msg"].removeprefix("Value error, ")) from error
        return model.model_dump(mode="json", exclude_defaults=True)

    return validate


def named_tables(kind: type[BaseModel], most: int) -> _Validator:
    """Return a validator for up to so many such tables, each under a name."""
    one = table_of(kind)

    def validate(value: Any, info: ValidationInfo) -> dict[str, Any] | None:
        if not isinstance(tables := {} if value is None else _from_option(value), Mapping):
            raise ValueError("give a table for each name")
        if len(tables) > most:
            raise ValueError(f"there may be {most}, not {len(tables)}")
        checked: dict[str, Any] = {}
        for name, table in tables.items():
            if not (isinstance(name, str) and _NAME.fullmatch(name)):
                raise ValueError(
                    f"{name!r} is no name, which has up to 32 letters and digits, with '_', '-' or"
                    " a space between them"
                )
            if name.casefold() in map(str.casefold, checked):
                raise ValueError(f"two names differ only in case from {name!r}")
            try:
                checked[name] = one({} if table is None else table, info)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
        return checked or None

    return validate


def _from_option(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) and value.startswith("{") else value
