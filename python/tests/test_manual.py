"""The manual's Python samples run, and print what it shows."""

import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()


def test_samples_run(capsys):
    samples = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert len(samples) == 2
    for sample in samples:
        exec(sample, {"__name__": __name__})
    assert f"```text\n{capsys.readouterr().out}```" in MANUAL
