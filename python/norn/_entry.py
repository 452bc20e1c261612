"""Describes a program's parameters and outputs, and names their types."""

import functools
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

from ._library import DL_CPU, DL_CUDA, Error


class ElementType(NamedTuple):
    """`name` is the type's in both NumPy and PyTorch, `text` its name in Norn's language, and `code` DLPack's."""

    name: str
    text: str
    code: int
    bits: int

    @property
    def itemsize(self) -> int:
        return self.bits // 8


_TYPES = (
    ElementType("bool", "bool", 6, 8),
    *(ElementType(f"int{bits}", f"i{bits}", 0, bits) for bits in (8, 16, 32, 64)),
    *(ElementType(f"uint{bits}", f"u{bits}", 1, bits) for bits in (8, 16, 32, 64)),
    *(ElementType(f"float{bits}", f"f{bits}", 2, bits) for bits in (16, 32, 64)),
    ElementType("bfloat16", "bf16", 4, 16),
    ElementType("float8_e4m3fn", "f8e4m3", 10, 8),
    ElementType("float8_e5m2", "f8e5m2", 12, 8),
)
TYPES_BY_NAME = {element.name: element for element in _TYPES}
TYPES_BY_CODE = {(element.code, element.bits): element for element in _TYPES}


def installed_torch() -> ModuleType | None:
    """Imports PyTorch, if there is one. One that is broken raises."""
    return sys.modules.get("torch") or _import_torch()


@functools.cache
def _import_torch() -> ModuleType | None:
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name not in ("torch", None):
            raise
        return None
    return torch


class Name(str):
    """Stands for PyTorch's type or device of this name, until somebody asks for that."""

    def resolve(self) -> Any:
        if (torch := installed_torch()) is None:
            return str(self)
        return getattr(torch, self) if self in TYPES_BY_NAME else torch.device(self)


class _Resolved:
    """A field that keeps what it was given, and resolves a `Name` when it is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, entry: object, value: Any) -> None:
        vars(entry)[self._name] = value

    def __get__(self, entry: object, owner: type) -> Any:
        if entry is None:
            raise AttributeError("the field has no default")
        value = vars(entry)[self._name]
        return value.resolve() if isinstance(value, Name) else value


@dataclass(frozen=True, eq=False)
class Entry:
    """A parameter or an output of a program. `kind` is "tensor", "scalar" or "dim".

    `dtype` and `device` are PyTorch's, and reading one imports it. Where it is not installed they are their names,
    such as "float32" and "cuda:0".
    """

    name: str
    kind: str
    dtype: _Resolved = _Resolved()
    shape: tuple[str, ...]  # type: ignore[misc]
    device: _Resolved = _Resolved()
    updated: bool  # type: ignore[misc]

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Entry) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return self.name, self.kind, self._name_of("dtype"), self.shape, self._name_of("device"), self.updated

    def _name_of(self, field: str) -> str:
        return str(vars(self)[field]).removeprefix("torch.")

    @functools.cached_property
    def _type(self) -> ElementType:
        return TYPES_BY_NAME[self._name_of("dtype")]

    @functools.cached_property
    def _gpu(self) -> int | None:
        """The ordinal of its GPU, or None on the CPU."""
        kind, _, ordinal = self._name_of("device").partition(":")
        return int(ordinal or 0) if kind == "cuda" else None

    @property
    def _dlpack_device(self) -> tuple[int, int]:
        return (DL_CPU, 0) if self._gpu is None else (DL_CUDA, self._gpu)


def expect(entry: Entry, what: str, expected: object, given: object) -> None:
    if expected != given:
        raise refusal(entry, f"must have {what} {expected}, but has {given}")


def refusal(entry: Entry, reason: str) -> Error:
    return Error(f"input '{entry.name}' {reason}", "argument")
