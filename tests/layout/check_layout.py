"""Holds the folders of csrc/ to their layers, and keeps the question "which back end?" behind the interface."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each folder may include, besides itself and the public headers. It may also include all that those may.
# An entry without a slash at its end is one file. The longest entry that a path starts with is its folder.
USES: dict[str, list[str]] = {
    "support/": [],
    "symbolic/": ["support/"],
    "numerics/": ["support/"],
    "graph/": ["symbolic/", "numerics/"],
    "graph/passes/": ["graph/"],
    "frontend/ops/": ["graph/"],
    "frontend/text/": ["frontend/ops/", "frontend/text/custom_rules.h"],
    "frontend/text/custom_rules.h": [],
    "plan/planner/": ["graph/"],
    "plan/segmenter/": ["graph/"],
    "kernel/": ["graph/"],
    "lower/": ["kernel/", "plan/segmenter/"],
    "backend/": ["lower/"],
    "backend/cpu/": ["backend/"],
    "backend/cuda/": ["backend/"],
    "backend/reference/": ["backend/", "backend/reference/interpreter.h"],
    "backend/backends.cpp": ["backend/cpu/", "backend/cuda/", "backend/reference/"],
    # The interpreter's header says what a call of it holds.
    "backend/reference/interpreter.h": ["graph/"],
    "exec/": ["frontend/text/", "graph/passes/", "plan/planner/", "backend/", "backend/reference/interpreter.h"],
    "capi/": ["support/", "frontend/text/custom_rules.h"],
    "cli/": [],
}

# The folders that may see the headers of another project, by how those headers' names start.
LIBRARIES: dict[str, tuple[str, ...]] = {
    "llvm": ("backend/cpu/", "support/"),
    "cuda": ("backend/cuda/toolkit/",),
    "nvrtc": ("backend/cuda/toolkit/",),
    "dlpack/": ("capi/",),
}

ASKS_FOR_A_KIND = re.compile(
    r"""
      \bKind::(cpu|cuda|reference)\b | \bDevice::Kind\b
    | \bis_(cpu|cuda|gpu|reference)\b
    | (\.|->)cuda\b
    | [=!]=\s*Device::(cuda|reference)\b | \bDevice::(cuda|reference)\(\w*\)\s*[=!]=
    | \b(cpu|cuda)::
    """,
    re.VERBOSE,
)
MAY_ASK = (
    "backend/",
    # Placement.
    "graph/place.",
    "plan/planner/",
    # A device's name, in text and in DLPack.
    "support/types.cpp",
    "capi/dlpack.cpp",
    "cli/device_name.h",
    # Whether a custom operation has any callback.
    "frontend/ops/custom.cpp",
)

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def folder_of(path: str) -> str | None:
    return max((folder for folder in USES if path.startswith(folder)), key=len, default=None)


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(used) for used in USES[folder]))


def may_include(root: Path, path: str, folder: str, header: str, quoted: bool) -> bool:
    bases = [(root / path).parent, root] if quoted else [root]
    for target in ((base / header).resolve() for base in bases):
        if target.is_file():
            return target.is_relative_to(root) and folder_of(target.relative_to(root).as_posix()) in reachable(folder)
    return all(path.startswith(users) for library, users in LIBRARIES.items() if header.startswith(library))


def violations(root: Path) -> Iterator[str]:
    root = root.resolve()
    for file in sorted([*root.rglob("*.h"), *root.rglob("*.cpp")]):
        path = file.relative_to(root).as_posix()
        folder = folder_of(path)
        if folder is None:
            yield f"{path}: its folder has no entry in USES"
            continue
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if include := INCLUDE.match(line):
                if not may_include(root, path, folder, header=include[2], quoted=include[1] == '"'):
                    yield f"{path}:{number}: {folder} may not include {include[2]}"
            elif not path.startswith(MAY_ASK) and (question := ASKS_FOR_A_KIND.search(line.partition("//")[0])):
                yield f"{path}:{number}: `{question[0]}` asks for a back end; use backend/backend.h"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
