"""Options that several analyses share."""

from typing import Annotated, Literal

from pydantic import Field

DeformationAxis = Annotated[
    Literal["horizontal", "vertical"], Field(description="The rolling direction in the images.")
]
