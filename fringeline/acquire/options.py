"""What a file cannot say for itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    key: str | None = Field(default=None, description="Which array of a file with several to read.")
    channel: int | None = Field(
        default=None, ge=0, description="Which channel of a colour image or a TIFF to read."
    )
    position: int | None = Field(
        default=None, ge=0, description="Which stage position of an acquisition to read."
    )
    z_plane: int | None = Field(
        default=None, ge=0, description="Which z plane of an acquisition to read."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="A table's decimal mark, where its numbers leave a doubt."
    )
    frame_axis: Literal["first", "last"] | None = Field(
        default=None, description="Whether an array's first or last axes count the frames."
    )
    shape: tuple[PositiveInt, PositiveInt] | None = Field(
        default=None, description="Rows and columns of a frame in a headerless file."
    )
    dtype: str | None = Field(
        default=None, description="Its pixel type, such as uint16, or >u2 for big-endian."
    )
    header_bytes: int = Field(
        default=0, ge=0, description="How many bytes of it come before the first frame."
    )
    transpose: bool = Field(
        default=False, description="Swap rows and columns, as for B-scans stored by A-scan."
    )
