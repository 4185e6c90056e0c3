"""Which panels lie where: the ready layouts, and the one that the user left."""

import logging
from pathlib import Path
from typing import Literal

from platformdirs import user_config_path
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from fringeline.common.atomic import saving
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result
from fringeline.viewer import pictures

log = logging.getLogger(__name__)
NAMES = "measure", "align", "volume", "latency"


class Node(BaseModel):
    """A kind of panel with what it `shows`, or else a row, a column or tabs of further nodes."""

    kind: str
    shows: str = ""
    size: PositiveInt = 100  # beside its neighbours'
    parts: list["Node"] = Field(default_factory=list)

    def only(self, kinds: set[str]) -> "Node | None":
        """Return the layout without the panels of any other kind."""
        if not self.parts:
            return self if self.kind in kinds else None
        parts = [kept for part in self.parts if (kept := part.only(kinds))]
        whole = parts and self.kind in ("horizontal", "vertical", "tab")
        return self.model_copy(update={"parts": parts}) if whole else None


class _Saved(BaseModel):
    format: Literal[1] = 1
    layout: Node


def _node(kind: str, size: int, *parts: Node | str) -> Node:
    nodes = [part if isinstance(part, Node) else Node(kind=part) for part in parts]
    return Node(kind=kind, size=size, parts=nodes)


def _images(size: int, result: Result, *names: str) -> Node:
    """Return a row of those pictures that the result gives."""
    given = [name for name in names if name in pictures.offered(result)]
    return _node("horizontal", size, *(Node(kind="image", shows=name) for name in given))


def ready(name: str, result: Result) -> Node:
    """Return one of the ready layouts, for results like this one."""
    scan, main = "bscan" in result and "denoised" in result, pictures.MEASUREMENT
    others = [each for each in pictures.arrays_of(result) if each != result.measured]
    first = "cleaned" if scan else "wrapped" if "wrapped" in others else next(iter(others), "")
    first = "figure" if "figure" in others else first
    side: list[Node | str] = [
        _node("tab", 100, "regions", "alarms", "settings"),
        Node(kind="numbers", size=130),
    ]
    if name == "align":
        aperture = ["spectrum"] * ("spectrum" in result.layout.pictures)
        shown = (pictures.REMOVED, pictures.COMPARED) if scan else ("amplitude", main)
        rows = [_node("horizontal", 100, "camera", *aperture), _images(100, result, *shown)]
        side = ["exposure", *["focus"] * ("refocus_um" in result.layout.steerable), "settings"]
    elif name == "volume" and "volume" in result.info:
        rows = [
            _images(100, result, "enface", "enface_flow", pictures.ACROSS),
            _images(100, result, pictures.ALONG, pictures.FLOW_OVER, main),
        ]
    elif name == "latency":
        side = ["settings"]
        rows = [
            _node("horizontal", 100, _images(100, result, main), Node(kind="latency", size=130))
        ]
    else:
        shown = first, pictures.COMPARED if scan else main
        rows = [_images(175, result, *shown), _node("horizontal", 100, "profile", "trace")]
    return _node("horizontal", 100, _node("vertical", 330, *rows), _node("vertical", 100, *side))


def usual(result: Result) -> str:
    return "volume" if "volume" in result.info else "measure"


def kind_of(result: Result) -> tuple[str, str]:
    """Return what results have in common that one layout suits."""
    return result.layout.mode, usual(result)


def _path(result: Result, live: bool) -> Path:
    """A mode's name comes from a peer, so only its letters and digits go into a file's."""
    mode = "".join(filter(str.isalnum, result.layout.mode))[:32]
    name = f"{mode}-{usual(result)}-{'live' if live else 'recorded'}.json"
    return user_config_path("fringeline", appauthor=False) / "layouts" / name


def remembered(result: Result, live: bool) -> Node | None:
    try:
        return _Saved.model_validate_json(_path(result, live).read_bytes()).layout
    except FileNotFoundError:
        return None
    except (OSError, ValidationError):
        log.warning("The layout in %s cannot be read, and is not used.", _path(result, live))
        return None


def remember(result: Result, live: bool, layout: Node) -> None:
    try:
        (path := _path(result, live)).parent.mkdir(parents=True, exist_ok=True)
        with saving(path, overwrite=True) as draft:
            draft.write_text(_Saved(layout=layout).model_dump_json(), encoding="utf-8")
    except (OSError, FringelineError) as error:
        log.warning("The layout could not be saved: %s", error)
