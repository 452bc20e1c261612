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

from ._entry import Entry

# All that the library's lexer passes over, besides a plain space. A string is matched only to keep what is inside it.
_LAYOUT = re.compile(
    r"""
    (?P<string>  "[^"\r\n]*" | '[^'\r\n]*' )
  | (?P<newline> \r\n? )
  | \#[^\r\n]* | [\t\f\xa0\ufeff]
    """,
    re.VERBOSE,
)
# An input's statement up to its shape, in a text that has been through `_plain`.
_DECLARATION = re.compile(r"^ *input +(?P<name>\w+) *: *\w+", re.MULTILINE)


@dataclass(frozen=True)
class Word:
    """An input that stands for part of the input `source`, at `distance` bytes from its address."""

    source: str
    distance: int


def read_as_words(text: str, offsets: Mapping[Entry, int]) -> tuple[str, dict[str, Word]]:
    """A fusion of the same results and its new inputs, given how many bytes each unaligned input is past a word."""
    text = _plain(text)
    prefix = "word"
    while prefix in text:
        prefix += "_"
    entries = {entry.name: entry for entry in offsets}
    words: dict[str, Word] = {}
    pieces, done = [], 0
    for index, declaration in enumerate(_DECLARATION.finditer(text)):
        if (entry := entries.get(declaration["name"])) is None:
            continue
        name, dtype, offset = entry.name, entry._type, offsets[entry]
        low, high = f"{prefix}{index}_low", f"{prefix}{index}_high"
        words[low], words[high] = Word(name, -offset), Word(name, dtype.itemsize - offset)
        end = _end_of_statement(text, declaration.end())
        bits, shift = 8 * dtype.itemsize, 8 * offset
        pieces.append(text[done : declaration.start()])
        pieces += [f"input {word}: u{bits}{text[declaration.end() : end]}\n" for word in (low, high)]
        pieces.append(f"{name} = bitcast({low} >> {shift} | {high} << {bits - shift}, {dtype.text})")
        done = end
    assert len(words) == 2 * len(offsets), "the text does not declare every input"
    return "".join([*pieces, text[done:]]), words


def with_given_names(message: str, words: Mapping[str, Word]) -> str:
    for name, word in words.items():
        message = message.replace(name, word.source)
    return message


def _plain(text: str) -> str:
    """The same tokens, with only spaces and line feeds between them."""
    return _LAYOUT.sub(lambda match: match["string"] or ("\n" if match["newline"] else " "), text)


def _end_of_statement(text: str, position: int) -> int:
    depth = 0
    while position < len(text) and (depth > 0 or text[position] != "\n"):
        depth += (text[position] in "[(") - (text[position] in "])")
        position += 1
    return position
