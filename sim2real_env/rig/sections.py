"""What all sections of a rig file share: strict keys, units and readable faults."""

import difflib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from sim2real_env.errors import Sim2RealError

_MAX_LENGTH_M = 20.0


def in_metres(value: float) -> float:
    if abs(value) > _MAX_LENGTH_M:
        raise ValueError(f"{value:g} is too long for metres. Is it in millimetres?")
    return value


Metres = Annotated[float, AfterValidator(in_metres)]
Length = Annotated[Metres, Field(gt=0)]
Point = tuple[Metres, Metres, Metres]
Row3 = tuple[float, float, float]
Row4 = tuple[float, float, float, float]


class Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict):
            raise ValueError(f"give keys under it, such as {next(iter(cls.model_fields))!r}")
        keys = {str(key).lower(): value for key, value in given.items()}
        if len(keys) < len(given):
            raise ValueError("a key is given twice, in different letter case")
        for key in keys.keys() - cls.model_fields.keys():
            nearest = difflib.get_close_matches(key, cls.model_fields, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key {key!r}. Did you mean {nearest!r}?")
        if keys.get("colour", "") is None:
            raise ValueError("colour is empty. YAML reads # as a comment, so write '#rrggbb'")
        return {key: value for key, value in keys.items() if value is not None}

    def _one_of(self, *names: str) -> None:
        if sum(getattr(self, name, None) is not None for name in names) != 1:
            raise ValueError(f"give exactly one of {', '.join(names)}")


_S = TypeVar("_S", bound=Section)


def validated(kind: type[_S], document: dict[str, Any], path: Path) -> _S:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
            for fault in error.errors()[:5]
        ]
        raise Sim2RealError(f"{path}: {'; '.join(faults).replace('Value error, ', '')}") from None
