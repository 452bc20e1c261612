"""What the back end took from each graph, what it left, and why."""

from collections import Counter
from dataclasses import dataclass

from ._program import Program


@dataclass(frozen=True)
class Fusion:
    """One call of Norn, and the operations that it stands for. Equal regions share a program."""

    program: Program
    operations: tuple[str, ...]


@dataclass(frozen=True)
class Left:
    """An operation that PyTorch runs."""

    operation: str
    reason: str


@dataclass(frozen=True)
class Report:
    """One graph, whose `kind` is "forward", "backward" or "inference". Views are not listed."""

    kind: str
    fusions: tuple[Fusion, ...]
    left: tuple[Left, ...]

    def __str__(self) -> str:
        taken = sum(len(fusion.operations) for fusion in self.fusions)
        lines = [
            f"{self.kind}: fusions {len(self.fusions)}, operations in them {taken}, left to PyTorch {len(self.left)}"
        ]
        lines += [f"  {count} x {left.operation}: {left.reason}" for left, count in Counter(self.left).most_common()]
        return "\n".join(lines)


# One for each graph that the back end has compiled, oldest first. The caller may clear it.
reports: list[Report] = []
