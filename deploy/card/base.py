"""What all parts of a card share."""

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

Size = tuple[PositiveInt, PositiveInt]  # height, width


class CardSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
