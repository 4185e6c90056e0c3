"""Which settings a peer may change, worked out from their declarations."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from fringeline.common.layout import Setting


def steerable(
    fields: Mapping[str, FieldInfo], choices: Mapping[str, tuple[str, ...]]
) -> Iterator[Setting]:
    """Yield all settings but paths and fixed ones. `choices` limits those that may be a path."""
    for name, field in fields.items():
        extra: Any = field.json_schema_extra or {}
        kinds = list(_alternatives(field.annotation))
        if extra.get("fixed") or Path in kinds:
            continue
        own = choices.get(name) or _choices(kinds)
        yield Setting(
            name=name,
            text=field.description or "",
            default=field.default,
            kind="choice" if own else _kind(kinds),
            choices=own,
            when=extra.get("when", ()),
        )


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for each in get_args(annotation):
            yield from _alternatives(each)
    else:
        yield annotation


def _choices(kinds: list[Any]) -> tuple[Any, ...]:
    listed = [kind for kind in kinds if kind is not NoneType]
    if any(get_origin(kind) is not Literal for kind in listed):
        return ()
    return (None,) * (NoneType in kinds) + tuple(v for kind in listed for v in get_args(kind))


def _kind(kinds: list[Any]) -> Literal["switch", "value", "list", "table"]:
    if any(get_origin(kind) in (tuple, list) for kind in kinds):
        return "list"
    return "switch" if bool in kinds else "table" if Any in kinds else "value"
