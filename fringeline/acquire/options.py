"""What a file cannot say for itself."""

from pydantic import BaseModel, ConfigDict, Field


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    key: str | None = Field(default=None, description="Which array of a file with several to read.")
    channel: int | None = Field(
        default=None, ge=0, le=2, description="Which channel of a colour image to read."
    )
