#!/usr/bin/env python3
"""Holds the manual's code samples to code that is built and run: check_samples.py ROOT NORN_COMMAND.

A cpp or c block must be consecutive lines of a source file under docs/examples or tests, apart from the indentation
that all of them share. A norn block must pass `norn explain`.
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

BLOCK = re.compile(r"^( *)```(cpp|c\+\+|c|norn) *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def is_excerpt(sample: str, sources: list[list[str]]) -> bool:
    wanted = sample.strip("\n").split("\n")
    return any(
        textwrap.dedent("\n".join(lines[at : at + len(wanted)])).split("\n") == wanted
        for lines in sources
        for at, line in enumerate(lines)
        if line.strip() == wanted[0].strip()
    )


def refusal(sample: str, norn: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.norn")
        path.write_text(sample, encoding="utf-8")
        result = subprocess.run([norn, "explain", path], capture_output=True, text=True)
    return f"`norn explain` exits with {result.returncode}: {result.stderr.strip()}" if result.returncode else ""


def main(root: Path, norn: str) -> int:
    files = [path for folder in ("docs/examples", "tests") for path in (root / folder).rglob("*")]
    sources = [path.read_text(encoding="utf-8").split("\n") for path in files if path.suffix in (".c", ".cpp", ".h")]
    samples = failures = 0
    for page in sorted([*root.glob("README.md"), *root.glob("docs/*.md")]):
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            sample = textwrap.dedent(block[3])
            if block[2] == "norn":
                problem = refusal(sample, norn)
            else:
                problem = "" if is_excerpt(sample, sources) else "no file under docs/examples or tests has these lines"
            samples += 1
            if problem:
                failures += 1
                line = text.count("\n", 0, block.start()) + 1
                print(f"{page.relative_to(root)}:{line}: {problem}")
    print(f"{samples - failures} of {samples} samples pass")
    return 1 if failures or not samples else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
