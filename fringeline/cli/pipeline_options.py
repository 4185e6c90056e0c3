"""The options of commands that make a pipeline. They need the modes, which load slowly."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from pydantic import create_model

from fringeline.pipeline.mode import all_settings, demos, modes
from fringeline.pipeline.settings import SEVERAL, Settings, read_config
from fringeline.pipeline.user_stages import UserStage, load_stage


def _as_options(kind: type[Settings]) -> type[Settings]:
    several: dict[str, Any] = {
        name: (Annotated[field.annotation, Parameter(consume_multiple=True)], field)
        for name, field in kind.model_fields.items()
        if SEVERAL in field.metadata
    }
    return create_model(kind.__name__, __base__=kind, **several)


if TYPE_CHECKING:
    Mode = str
    DemoName = str
    AllSettings = Settings
else:
    Mode, DemoName = Literal[*modes()], Literal[*demos()]
    AllSettings = _as_options(all_settings())

SettingOptions = Annotated[AllSettings | None, Parameter(name="*", group="Pipeline settings")]
Config = Annotated[Path | None, Parameter(help="A TOML file of settings; options override it.")]
Stages = Annotated[
    list[str] | None,
    Parameter(
        help="FILE.py:NAME, a function of your own that is given each result. May be repeated.",
        json_list=False,
    ),
]


def gather(settings: Settings | None, config: Path | None) -> dict[str, Any]:
    """Return the settings that the user gave, in the file or as options."""
    given = settings.model_dump(exclude_unset=True) if settings else {}
    values = (read_config(config, all_settings()) if config else {}) | given
    all_settings().parse(values)  # so that no other key becomes one of a Pipeline's own keywords
    return values


def load_stages(named: list[str] | None) -> list[UserStage]:
    return [load_stage(text) for text in named or ()]
