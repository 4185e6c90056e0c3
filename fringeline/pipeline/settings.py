"""Settings are declared beside their stages. Each is a keyword, an option and a TOML key."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fringeline.common.atomic import saving
from fringeline.common.errors import FringelineError
from fringeline.common.parallel import MOST_THREADS
from fringeline.pipeline.tables import FOLDER, MAY_NAME_FILES
from fringeline.store.recording.format import Compression

_QUOTED = 200  # characters of a wrong value, in a message
_LONGEST_WINDOW_S = 86400  # anything longer is a mistake of units
SEVERAL = "several"  # marks a list, whose option takes all the values that follow it


def setting(
    default: Any, text: str, when: Iterable[Any] = (), fixed: bool = False, **limits: Any
) -> Any:
    """Declare a field of `Settings`.

    Parameters
    ----------
    default, text
        Its value unless it is given, and its help.
    when
        Another setting and its values, as in `Setting`, without which a viewer hides this one.
    fixed
        Peers may not change it. That holds for every path too.
    **limits
        pydantic's, such as `gt=0`.
    """
    extra: dict[str, Any] = {"when": list(when), "fixed": fixed}
    return Field(default, description=text, json_schema_extra=extra, **limits)


class Settings(BaseModel):
    """The settings that one stage depends on. Stages share a setting by inheriting it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def check(self) -> None:
        """Raise `FringelineError` for values that do not go together."""

    @classmethod
    def parse(cls, values: dict[str, Any], folder: Path | None = Path()) -> Self:
        """Check some settings. Tables may name files in `folder`, and none without one."""
        try:
            return cls.model_validate(values, context={FOLDER: folder})
        except ValidationError as error:
            raise FringelineError(explain(error, cls.model_fields)) from error

    @classmethod
    def out_of(cls, whole: "Settings") -> Self:
        """Return this class's share of a pipeline's settings."""
        return cls.model_construct(**{name: getattr(whole, name) for name in cls.model_fields})

    @classmethod
    def paths(cls) -> list[str]:
        """Return the names of the settings that name a file."""
        return [
            name for name, field in cls.model_fields.items() if Path in get_args(field.annotation)
        ]

    def chosen(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def differing(self, other: "Settings") -> set[str]:
        return {name for name, value in self if value != getattr(other, name)}


def _split_names(value: Any) -> Any:
    """Let names be given in one text, as in "raw,unwrapped"."""
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        return value
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


class RecordSettings(Settings):
    """What a recording keeps, which is settled when it starts. Results do not depend on it."""

    record_arrays: Annotated[tuple[str, ...] | None, BeforeValidator(_split_names)] = setting(
        None, "The arrays to record, such as raw,unwrapped; by default all. A replay needs raw."
    )
    record_every: int = setting(1, "Record every Nth frame, or set of frames, of a stream.", ge=1)
    record_compression: Compression = setting(
        "none", "Compress recordings without loss. lz4 is faster, and zstd a little smaller."
    )
    record_around_alarm_s: float | None = setting(
        None,
        "Record only this many seconds before and after each alarm.",
        ge=0,
        le=_LONGEST_WINDOW_S,
    )


class RunSettings(RecordSettings):
    """What every mode has."""

    threads: int | None = setting(
        None,
        "How many cores to use; by default all that the process may. Results do not depend on it.",
        ge=1,
        le=MOST_THREADS,
        fixed=True,
    )


class BackgroundSettings(Settings):
    """For a stage that takes `Setup.background`."""

    background: Path | None = setting(
        None, "A frame without the sample: its phase, lines or spectrum are subtracted."
    )
    background_key: str | None = setting(None, "Which array of the background's file.", fixed=True)


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


class NetworkSettings(Settings):
    """For a stage that takes `Setup.network`."""

    denoise: Annotated[str | None, BeforeValidator(_path_as_text)] = setting(
        None,
        "wpdnet-fast (default), wpdnet, wpdnet-paper or sincos; for OCT fen2n-fast (default) or"
        " fen2n; none; or a model's path.",
    )
    backend: Literal["auto", "tensorrt", "torch", "cpu"] = setting(
        "auto",
        "What runs the networks. auto tries TensorRT, PyTorch on CUDA, then the CPU.",
        fixed=True,
    )
    precision: Literal["auto", "fp32"] = setting(
        "auto", "auto takes 16-bit arithmetic where it is faster and agrees with fp32.", fixed=True
    )


def explain(error: ValidationError, known: Iterable[str]) -> str:
    """Return what is wrong with some settings, given the names of all that exist."""
    return " ".join(_explain(problem, known) for problem in error.errors())


def _explain(problem: Any, known: Iterable[str]) -> str:
    name = str(problem["loc"][0])
    if problem["type"] != "extra_forbidden":
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if isinstance(problem["input"], dict):  # the reason names the table's faulty part
            return f"Setting {name}: {reason}."
        return f"Setting {name} = {shorten(repr(problem['input']), _QUOTED)}: {reason}."
    close = difflib.get_close_matches(name, known, 1)
    return f"Unknown setting {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")


def portable(settings: Settings, folder: Path | None = None) -> dict[str, Any]:
    """Return the settings that differ from their defaults, with paths that hold anywhere.

    Those of files within `folder` are relative to it, for a config file there.
    """
    values = settings.chosen()
    for key in (*settings.paths(), "denoise"):
        path = Path(values.get(key, "")).resolve()
        # A folder may happen to have a shipped model's name.
        if key in values and (path.is_file() if key == "denoise" else path.exists()):
            within = folder and path.is_relative_to(folder.resolve())
            values[key] = str(path.relative_to(folder.resolve()) if folder and within else path)
    return values


def write_config(path: Path, values: dict[str, Any]) -> None:
    """Write settings as a TOML file that `read_config` gives back."""
    import tomlkit  # here, so that no command waits for it at its start

    with saving(path) as draft:
        draft.write_text(tomlkit.dumps(values), encoding="utf-8")


def read_config(path: Path, kind: type[Settings]) -> dict[str, Any]:
    """Return the settings in a TOML file. Files that it names are looked for beside it."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FringelineError(f"{path} is not valid UTF-8 TOML: {error}.") from error
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise FringelineError(f"{path} gives one setting twice, with '-' and with '_'.")
    for key in (*kind.paths(), "denoise"):
        if isinstance(values.get(key), str):
            beside = path.parent / Path(values[key]).expanduser()
            if key != "denoise" or beside.is_file():
                values[key] = str(beside)
    tables = {name for name, field in kind.model_fields.items() if MAY_NAME_FILES in field.metadata}
    reading = {name: value for name, value in values.items() if name in tables}
    return values | kind.parse(reading, path.parent).model_dump(include=set(reading))
