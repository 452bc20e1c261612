"""Times a small warm call from Python: compiled, of a program, and of a region's launcher alone.

With --against, another checkout's package takes turns with this one, and the last column is the ratio.
"""

import argparse
import functools
import importlib
import importlib.util
import statistics
import sys
import timeit
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

TEXT = "input x: f32[8, 16]\ninput weight: f32[16]\ninput bias: f32[16]\ny = relu(x * weight + bias)\noutput y"


def function(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return (x * weight + bias).relu()


def make_calls(alias: str, folder: Path) -> dict[str, Callable[[], Any]]:
    """Imports the package in `folder` under another name, so that two can be loaded at once."""
    spec = importlib.util.spec_from_file_location(alias, folder / "norn/__init__.py")
    assert spec and spec.loader
    package = sys.modules[alias] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    backend = importlib.import_module(f"{alias}.backend").compile_graph
    launcher = importlib.import_module(f"{alias}._launcher").launcher

    program = package.Program(TEXT)
    # Dynamo keeps its compilations by code object, and would try the other package's first.
    own_function = types.FunctionType(function.__code__.replace(co_name=alias), globals())
    callables = {
        "torch.compile": torch.compile(own_function, backend=backend),
        "norn.Program": program,
        "launcher": launcher(program, ["x", "weight", "bias"], [(["8", "16"], ["16", "1"])], {}),
    }
    inputs = torch.randn(8, 16), torch.randn(16), torch.randn(16)
    calls: dict[str, Callable[[], Any]] = {name: functools.partial(call, *inputs) for name, call in callables.items()}
    for call in calls.values():
        call()
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="the python folder of another checkout")
    parser.add_argument("--rounds", type=int, default=301, help="turns that each contender takes")
    parser.add_argument("--calls", type=int, default=100, help="calls in a turn")
    options = parser.parse_args()

    contenders = [make_calls("norn_here", Path(__file__).resolve().parents[1])]
    if options.against:
        contenders.append(make_calls("norn_there", options.against))
    print(f"{'median, us':14}{'here':>8}" + (f"{'there':>8}{'ratio':>8}" if options.against else ""))
    for name in contenders[0]:
        turns = [
            [timeit.timeit(calls[name], number=options.calls) for calls in contenders] for _ in range(options.rounds)
        ]
        columns = [statistics.median(times) * 1e6 / options.calls for times in zip(*turns, strict=True)]
        if options.against:
            columns.append(statistics.median(here / there for here, there in turns))
        print(f"{name:14}" + "".join(f"{column:8.2f}" for column in columns))


if __name__ == "__main__":
    main()
