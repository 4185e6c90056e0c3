"""Make the API page and the table of settings from the code. Run this after changing either."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from docstring_parser import numpydoc

import fringeline
from fringeline import unwrap
from fringeline.pipeline.mode import all_settings, modes

DOCS = Path(__file__).parents[1]
# The members that are for users. The others serve Fringeline's own commands.
_MEMBERS = {
    "Pipeline": "__call__ map configure take_reference drop_reference find_carrier find_focus reset"
    " warm_up describe close",
    "Result": "blank measured",
    "Frame": "",
    "Stamp": "",
    "Sender": "wait_for_receiver send restart skip close",
    "Receiver": "receive acknowledge ended close",
    "record": "",
    "Recording": "frame result intact_frames settings_at",
    "Log": "write close",
    "FringelineError": "",
}
_INTRODUCTION = """# API

This page is made from the docstrings by `docs/tools/reference.py`.
[In your own program](library.md) shows how the parts go together, and [Settings](settings.md)
lists the keywords of `Pipeline`.
"""
_TABLE = "| Setting | Modes | Values, default first | Meaning |\n| --- | --- | --- | --- |\n"


def _prose(text: str | None) -> str:
    return re.sub(r" ?\[\d\]_", "", (text or "").replace("``", "`"))


def _signature(thing: Any) -> str:
    if isinstance(thing, property) or thing in (fringeline.FringelineError, fringeline.Result):
        return ""
    own = (each for each in inspect.signature(thing).parameters.values() if each.name != "self")
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in own])
    return re.sub(r"=Stamp\(.*?\)", "=Stamp()", str(bare))


def _entry(level: str, name: str, thing: Any) -> Iterator[str]:
    text = inspect.getdoc(thing)
    assert text, f"{name} has no docstring."
    parsed = numpydoc.parse(text)
    yield f"{level} {name}".replace("__", r"\_\_")
    if signature := _signature(thing):
        yield f"`{name}{signature}`"
    yield from map(_prose, filter(None, (parsed.short_description, parsed.long_description)))
    items = []
    for part in parsed.meta:
        kind, meaning = part.args[0], " ".join(_prose(part.description).split())
        own = getattr(part, "arg_name", None) or getattr(part, "return_name", None)
        words = [kind.capitalize()] * (kind != "param") + [f"`{own}`"] * bool(own)
        if type_name := getattr(part, "type_name", None):
            words.append(f"*{type_name}*")
        if kind == "references":
            items.append(f"- Source: {meaning.removeprefix('.. [1] ')}")
        elif kind != "examples":
            items.append(f"- {' '.join(words)}{': ' * bool(meaning)}{meaning}")
    yield from ["\n".join(items)] * bool(items)
    if example := re.search(r"^Examples\n-+\n(.*?)(\n\n\w+\n-|\Z)", text, re.MULTILINE | re.DOTALL):
        yield f"```pycon\n{example[1].replace('  # doctest: +SKIP', '')}\n```"


def api() -> str:
    assert _MEMBERS.keys() == set(fringeline.__all__)
    parts = []
    for name, members in _MEMBERS.items():
        parts += _entry("##", f"fringeline.{name}", thing := getattr(fringeline, name))
        for member in members.split():
            parts += _entry("###", f"{name}.{member}", getattr(thing, member))
    for name in filter(str.islower, unwrap.__all__):
        parts += _entry("##", f"fringeline.unwrap.{name}", getattr(unwrap, name))
    return "\n\n".join([_INTRODUCTION.strip(), *parts]) + "\n"


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for each in get_args(annotation) for choice in _choices(each)]


def _typed(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _modes_cell(names: list[str]) -> str:
    return "all" if len(names) == len(modes()) else ", ".join(names)


def settings() -> str:
    """Return the page with its table made anew, and the settings of the same modes together."""
    rows = []
    for name, field in all_settings().model_fields.items():
        owners = [mode.name for mode in modes().values() if name in mode.fields]
        values = [field.default, *_choices(field.annotation)]
        shown = ", ".join(dict.fromkeys(f"`{_typed(v)}`" for v in values if v is not None))
        cells = f"`{name}`", _modes_cell(owners), shown, field.description
        order = len(owners) < len(modes()), not {"holo", "phase", "steps"} & {*owners}, -len(owners)
        rows.append(((*order, owners), f"| {' | '.join(cells)} |\n"))
    table = "".join(row for _, row in sorted(rows, key=lambda each: each[0]))
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    return page.partition(_TABLE)[0] + _TABLE + table


PAGES = {"api.md": api, "settings.md": settings}

if __name__ == "__main__":
    for page, make in PAGES.items():
        (DOCS / page).write_text(make(), encoding="utf-8")
