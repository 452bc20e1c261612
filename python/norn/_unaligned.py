"""Reads a tensor whose address is no multiple of its elements' size where it lies, as weights mapped from a file may.

Norn takes only aligned words. Each such element lies across two of them, so the input is declared as two: the same
sizes and strides at the aligned address below, and at the one above. An f32 that is 1 byte past a word becomes

    x = bitcast(low >> 8 | high << 24, f32)

Nothing is copied or remembered, so whatever writes to the tensor is seen. Both words hold a byte of the element, so
neither is in a page that the tensor does not touch.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from ._frame import TYPE_NAMES, Entry
from ._library import Error


@dataclass(frozen=True)
class Word:
    """An input that stands for part of the input `source`, at `distance` bytes from its address."""

    source: str
    distance: int


def offset_of(tensor: torch.Tensor) -> int:
    """How many bytes its elements lie past an aligned address."""
    return int(tensor.data_ptr() % tensor.itemsize)


def aligned_copies(updated: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Of those that are unaligned. Each keeps its strides, so Norn still refuses one that overlaps itself."""
    copies = {}
    for name, tensor in updated.items():
        if not offset_of(tensor):
            continue
        for other_name, other in updated.items():
            if other_name != name and _may_overlap(tensor, other):
                raise Error(f"input '{name}' is unaligned and updated, but lies among input '{other_name}'", "argument")
        memory = tensor.detach().as_strided([_reach(tensor)], [1]).clone()
        copies[name] = memory.as_strided(tensor.shape, tensor.stride())
    return copies


def _reach(tensor: torch.Tensor) -> int:
    """How many elements lie from its first to its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int(last + 1) if tensor.numel() else 0


def _may_overlap(*tensors: torch.Tensor) -> bool:
    ends = [tensor.data_ptr() + _reach(tensor) * tensor.itemsize for tensor in tensors]
    return bool(max(tensor.data_ptr() for tensor in tensors) < min(ends))


def read_as_words(text: str, offsets: Mapping[Entry, int]) -> tuple[str, dict[str, Word]]:
    """A fusion of the same results and its new inputs, given the `offset_of` each unaligned input."""
    text = re.sub(r"#[^\n]*", "", text.removeprefix("\ufeff"))
    prefix = "word"
    while prefix in text:
        prefix += "_"
    words = {}
    for index, (entry, offset) in enumerate(offsets.items()):
        name, dtype = entry.name, entry.dtype
        low, high = f"{prefix}{index}_low", f"{prefix}{index}_high"
        words[low], words[high] = Word(name, -offset), Word(name, dtype.itemsize - offset)
        start, shape, end = _find_declaration(text, name)
        bits, shift = 8 * dtype.itemsize, 8 * offset
        lines = [f"input {word}: u{bits}{text[shape:end]}" for word in (low, high)]
        lines.append(f"{name} = bitcast({low} >> {shift} | {high} << {bits - shift}, {TYPE_NAMES[dtype]})")
        text = text[:start] + "\n".join(lines) + text[end:]
    return text, words


def with_given_names(message: str, words: Mapping[str, Word]) -> str:
    for name, word in words.items():
        message = message.replace(name, word.source)
    return message


def _find_declaration(text: str, name: str) -> tuple[int, int, int]:
    """Where an input's statement starts, where its shape does, and where it ends. The text has no comments."""
    match = re.search(rf"^[ \t]*input\s+{name}\s*:\s*\w+", text, re.MULTILINE)
    assert match, f"the text declares no input '{name}'"
    end, depth = match.end(), 0
    while end < len(text) and (depth > 0 or text[end] != "\n"):
        depth += (text[end] in "[(") - (text[end] in "])")
        end += 1
    return match.start(), match.end(), end
