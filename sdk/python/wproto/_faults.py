"""Finds the part of a value that JSON cannot carry. It is slow, so it runs only once something is known to be wrong."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from ._errors import clean

MAPPINGS = (dict, frozendict)
CONTAINERS = (*MAPPINGS, list, tuple)


def find_fault(value: Any, root: str) -> str | None:
    """Returns a phrase such as "result.rows[2].price is NaN", or None if the value is sound."""
    steps: list[Any] = []
    inside: dict[int, Iterator[tuple[Any, Any]]] = {}  # the containers around the value, and what each has left
    while True:
        problem = "contains itself" if id(value) in inside else _problem(value)
        if problem:
            return f"{root}{''.join(map(spell_step, steps))} {problem}"
        if isinstance(value, CONTAINERS):
            inside[id(value)] = _members(value)
            steps.append(None)
        while inside:
            innermost = next(reversed(inside.values()))
            member = next(innermost, None)
            if member is not None:
                steps[-1], value = member
                break
            inside.popitem()
            steps.pop()
        else:
            return None


def spell_step(step: Any) -> str:
    return f".{step}" if type(step) is str and step.isidentifier() else f"[{step!r:.80}]"


def type_name(value: Any) -> str:
    kind = type(value)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    yield from value.items() if isinstance(value, MAPPINGS) else enumerate(value)


def _problem(value: Any) -> str | None:
    """Says what is wrong with a value itself, or with its keys."""
    if isinstance(value, MAPPINGS):
        return _key_problem(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"is {'NaN' if math.isnan(value) else 'infinite'} ({type_name(value)})"
    try:
        if isinstance(value, str):
            str.encode(value)
        elif isinstance(value, int):
            int.__repr__(value)
        elif isinstance(value, memoryview):
            value.tobytes()
        elif not isinstance(value, (float, bytes, bytearray, type(None), *CONTAINERS)):
            return f"has the type {type_name(value)}"
    except UnicodeEncodeError as error:
        return f"is a str with half a surrogate pair at character {error.start}"
    except ValueError as error:
        return f"is an unusable {type_name(value)}: {clean(error)}"
    return None


def _key_problem(value: Mapping[Any, Any]) -> str | None:
    spelled: dict[str, Any] = {}
    for key in value:
        problem = _problem(key) if isinstance(key, str | int | float | None) else f"has the type {type_name(key)}"
        if problem:
            return f"has a key that {problem}"
        text = str.__str__(key) if isinstance(key, str) else json.dumps(key)
        if text in spelled:
            return f"has the keys {spelled[text]!r} and {key!r}, which are the same in JSON"
        spelled[text] = key
    return None
