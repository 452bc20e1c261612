"""Times the rows of a table against the peers, with Norn's first call beside them."""

import argparse
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tables import Row
from timing import Bars, Call, clock, heading, number, row, run_norn, take_turns, time_on_gpu, verdict


@dataclass(frozen=True)
class Table:
    # What norn_bench puts before the rows' names.
    kind: str
    rows: Mapping[str, Row]
    # The peers' calls for a row, by its name and the device.
    calls: Callable[[str, str], dict[str, Call]]
    first_call_limit_ms: float = float("inf")
    # A peer whose first call takes longer is not called again. Only for peers whose first calls compile nothing.
    timed_once_ms: float = float("inf")

    def first_call(self, options: argparse.Namespace, name: str, flags: list[str]) -> str:
        results, _ = run_norn(options.bench, f"^{self.kind}_first_call/{name}/", *flags)
        time = results[f"{self.kind}_first_call/{name}"]["median_ms"]
        return number(time) if time < self.first_call_limit_ms else f"{number(time)}, {verdict(False)}"


def on_cpu(options: argparse.Namespace, table: Table, names: list[str]) -> tuple[str, Bars]:
    import jax
    import numpy
    import torch

    jax.config.update("jax_platforms", "cpu")
    threads = len(os.sched_getaffinity(0))  # What XLA and OpenBLAS use.
    torch.set_num_threads(threads)
    flags = [f"--threads={threads}", *(["--cpu=x86-64-v3"] if options.avx2 else [])]

    print(f"\nnumpy {numpy.__version__}, torch {torch.__version__}, jax {jax.__version__}, {threads} threads.", end=" ")
    print("Median milliseconds of warm calls, and of Norn's first call with empty caches.")
    heading("Workload", "NumPy", "Eager", "torch.compile", "jax.jit", "Norn", "Times faster", "Target", "First call")
    bars: Bars = []
    for name in names:
        calls, target = table.calls(name, "cpu"), table.rows[name].target
        first_ms = {peer: clock(call) for peer, call in calls.items()}
        once = {peer: time for peer, time in first_ms.items() if time > table.timed_once_ms}
        rivals = {peer: call for peer, call in calls.items() if peer not in once}
        peers, norn, device = take_turns(options, rivals, f"{table.kind}/{name}", flags)
        peers |= once

        ratio = min(peers.values()) / norn if peers else None
        goal = f"{target:g}, {verdict(ratio >= target)}" if target and ratio else ""
        times = [peers.get(peer) for peer in ("numpy", "eager", "compiled", "xla")]
        row(f"`{name}`", *map(number, [*times, norn, ratio]), goal, table.first_call(options, name, flags))
        if ratio:
            bars.append((name, ratio, target or None))
    return f"Times faster than the fastest peer: {device}, {threads} threads", bars


def on_gpu(options: argparse.Namespace, table: Table, names: list[str]) -> tuple[str, Bars]:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    flags = ["--device=cuda", "--benchmark_min_time=0.02"]
    print(f"\ntorch {torch.__version__}, without TF32. Median microseconds of device time, by events around 20 calls.")
    heading("Workload", "Eager", "torch.compile", "Norn", "Times faster", "Of a copy", "First call, ms")
    bars: Bars = []
    for name in names:
        peers = {peer: time_on_gpu(call) for peer, call in table.calls(name, "cuda").items()}
        results, device = run_norn(options.bench, f"^{table.kind}/{name}/", *flags)
        result = results[f"{table.kind}/{name}"]

        norn = result["median_ms"] * 1e3
        ratio = min(peers.values()) / norn if peers else None
        share = f"{result['of_copy']:.0%}" if "of_copy" in result and name.startswith(("rows_", "cumsum_")) else ""
        times = map(number, (peers.get("eager"), peers.get("compiled"), norn, ratio))
        row(f"`{name}`", *times, share, table.first_call(options, name, flags))
        if ratio:
            bars.append((name, ratio, None))
    return f"Times faster than PyTorch: {device}", bars
