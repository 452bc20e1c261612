"""The manual's Python samples run, and print what it shows."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/pytorch.md", "docs/exact.md"])
def test_samples_run(page, capsys):
    manual = (ROOT / page).read_text()
    samples = re.findall(r"```python\n(.*?)```\s*(?:```text\n(.*?)```)?", manual, re.DOTALL)
    assert samples
    for sample, shown in samples:
        exec(sample, {"__name__": __name__})
        printed = capsys.readouterr().out
        assert printed == shown or not shown
