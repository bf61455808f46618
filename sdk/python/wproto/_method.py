"""Binds a job's params to a handler's parameters."""

import base64
import contextlib
import inspect
import sys
import types
import typing
from annotationlib import Format
from collections.abc import Callable
from inspect import Parameter
from typing import Any
lazy from decimal import Decimal

from ._errors import INVALID_PARAMS, Refusal
from ._faults import spell_step
from ._job import Job

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_JSON_TYPES = (bool, int, float, str, list, dict, type(None))


class Method:
    def __init__(self, name: str, handler: Callable[..., Any]) -> None:
        self.name, self.handler = name, handler
        self._all = [_resolve(p, handler) for p in _signature(handler).parameters.values()]
        self._named = {p.name: p for p in self._all if p.kind not in _VARIADIC and not _is_job(p.annotation)}
        self._positional = [p.name for p in self._named.values() if p.kind != p.KEYWORD_ONLY]
        self._kinds = {p.kind for p in self._all}
        # Params that have exactly these names and types need no binding.
        self._exact = [(name, p.annotation) for name, p in self._named.items()]
        direct = len(self._named) == len(self._all) and Parameter.POSITIONAL_ONLY not in self._kinds
        self._direct_count = len(self._all) if direct else -1

    def describe(self) -> dict[str, Any]:
        params = [
            {"name": p.name, "required": p.default is p.empty}
            | ({} if p.annotation is p.empty else {"type": _spell(p.annotation)})
            for p in self._named.values()
        ]
        doc = inspect.getdoc(self.handler) if inspect.isroutine(self.handler) else None
        return {"name": self.name, "params": params} | ({"doc": doc} if doc else {})

    def call(self, params: Any, job: Job) -> Any:
        if type(params) is dict and len(params) == self._direct_count:
            for name, wanted in self._exact:
                if name not in params or (wanted is not type(params[name]) and wanted is not Parameter.empty):
                    break
            else:
                return self.handler(**params)
        args, kwargs = self._bind(params or {}, job)
        return self.handler(*args, **kwargs)

    def _bind(self, params: list[Any] | dict[str, Any], job: Job) -> tuple[list[Any], dict[str, Any]]:
        rest = []
        if isinstance(params, list):
            rest = params[len(self._positional) :]
            if rest and Parameter.VAR_POSITIONAL not in self._kinds:
                raise Refusal(INVALID_PARAMS, f"invalid params: {self.name} takes at most {len(self._positional)}")
            params = dict(zip(self._positional, params, strict=False))
        extra = {name: value for name, value in params.items() if name not in self._named}
        for name in extra:
            if Parameter.VAR_KEYWORD not in self._kinds or any(
                p.name == name and _is_job(p.annotation) for p in self._all
            ):
                raise _invalid(name, f"is not a parameter of {self.name}")
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for p in self._all:
            if p.kind == p.VAR_POSITIONAL:
                args += (_fit(p.name, p.annotation, value) for value in rest)
                continue
            if p.kind == p.VAR_KEYWORD:
                kwargs |= {name: _fit(name, p.annotation, value) for name, value in extra.items()}
                continue
            if p.name not in self._named:
                value = job
            elif p.name in params:
                value = _fit(p.name, p.annotation, params[p.name])
            elif (value := p.default) is p.empty:
                raise _invalid(p.name, "is required")
            if p.kind == p.KEYWORD_ONLY:
                kwargs[p.name] = value
            else:
                args.append(value)
        return args, kwargs


def _signature(handler: Callable[..., Any]) -> inspect.Signature:
    """Python evaluates a function's annotations all together, so if one fails, each is taken as text."""
    try:
        return inspect.signature(handler)
    except Exception:
        return inspect.signature(handler, annotation_format=Format.STRING)


def _resolve(p: Parameter, handler: Callable[..., Any]) -> Parameter:
    """Evaluates an annotation that is text. One that only a type checker can evaluate stays text, unchecked."""
    if isinstance(p.annotation, str):
        scope = getattr(inspect.unwrap(getattr(handler, "func", handler)), "__globals__", {})
        holder = types.SimpleNamespace(__annotations__={p.name: p.annotation})
        with contextlib.suppress(Exception):
            return p.replace(annotation=typing.get_type_hints(holder, scope)[p.name])
    return p


def _is_job(hint: Any) -> bool:
    return hint in (Job, Job | None, "Job", "Job | None", "wproto.Job", "wproto.Job | None")


def _spell(hint: Any) -> str:
    return hint if isinstance(hint, str) else inspect.formatannotation(hint)


def _invalid(name: str, problem: str) -> Refusal:
    return Refusal(INVALID_PARAMS, f"invalid params: {name} {problem}", param=name)


def _fit(name: str, hint: Any, value: Any) -> Any:
    try:
        return _convert(hint, value)
    except _Misfit as misfit:
        place = f" at {name}{misfit.path}" if misfit.path else ""
        raise _invalid(name, f"must be {_spell(hint)}: {misfit}{place}") from None


class _Misfit(Exception):
    path = ""  # from the parameter to the part that does not fit


def _convert_part(hint: Any, step: int | str, value: Any) -> Any:
    try:
        return _convert(hint, value)
    except _Misfit as misfit:
        misfit.path = spell_step(step) + misfit.path
        raise


def _convert(hint: Any, value: Any) -> Any:
    """Checks a value against an annotation. An annotation that JSON has no counterpart for lets anything through."""
    kind = type(value)
    if kind is hint or hint is Parameter.empty:
        return value
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Union:
        closest = None
        for option in sorted(args, key=lambda option: option is not kind):
            try:
                return _convert(option, value)
            except _Misfit as misfit:
                closest = misfit if misfit.path else closest
        if closest:
            raise closest
    elif origin is typing.Literal:
        if any(type(option) is kind and option == value for option in args):
            return value
    elif origin is bytes:
        if kind is str:
            try:
                return base64.b64decode(value, validate=True)
            except ValueError as error:
                raise _Misfit(f"got a str that is not base64 ({error})") from None
    elif origin is float and kind is int:
        # Go and JavaScript write a large float as its shortest digits, and then zeros.
        if abs(value) <= sys.float_info.max and (float(value) == value or Decimal(repr(float(value))) == value):
            return float(value)
        raise _Misfit("got an int that no float equals")
    elif origin is kind is list and args:
        part = args[0]
        return [each if type(each) is part else _convert_part(part, at, each) for at, each in enumerate(value)]
    elif origin is kind is dict and args:
        part = args[-1]
        return {key: each if type(each) is part else _convert_part(part, key, each) for key, each in value.items()}
    elif origin is kind or origin not in _JSON_TYPES:
        return value
    raise _Misfit(f"got {'null' if value is None else kind.__name__}")
