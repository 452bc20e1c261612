"""Times Norn against PyTorch eager, torch.compile and jax.jit on the same work, and prints Markdown tables."""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import chart
import peers

Call = Callable[[], Any]
Bars = list[tuple[str, float, float | None]]
Results = dict[str, dict[str, float]]

# Peers allocate their outputs. With these, glibc keeps freed memory, so that they pay for no page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_ARENA_MAX": "1"}
# A machine's speed drifts with its neighbours' work, so the sides take turns, and each time is the median of its turns.
ROUNDS = 7


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def number(value: float | None) -> str:
    """With at least three digits."""
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def run_norn(bench: Path, pattern: str, *flags: str) -> tuple[Results, str]:
    """The counters of each benchmark that matches, and the device's name."""
    command = [str(bench), f"--benchmark_filter={pattern}", "--benchmark_format=json", *flags]
    process = subprocess.run(command, stdout=subprocess.PIPE)
    if not process.stdout:
        sys.exit(f"{bench} failed")
    report = json.loads(process.stdout)
    if errors := [f"{b['name']}: {b['error_message']}" for b in report["benchmarks"] if "error_message" in b]:
        sys.exit("\n".join(errors))
    results = {b["name"].removesuffix("/manual_time").split("/iterations:")[0]: b for b in report["benchmarks"]}
    return results, report["context"]["device"]


def clock(call: Call) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def time_on_cpu(call: Call, seconds: float) -> float:
    """Median milliseconds of warm calls."""
    time.sleep(0.1)  # The threads of whatever ran before stop spinning.
    for _ in range(4):
        call()
    samples: list[float] = []
    deadline = time.monotonic() + seconds
    while len(samples) < 9 or time.monotonic() < deadline:
        samples.append(clock(call))
    return statistics.median(samples)


def finish_jax(function: peers.Function, arguments: list[Any]) -> None:
    result = function(*arguments)
    for array in result if isinstance(result, tuple) else [result]:
        array.block_until_ready()


def compare_on_cpu(options: argparse.Namespace) -> tuple[str, Bars]:
    import jax
    import peer_jax
    import peer_torch
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    jax.config.update("jax_platforms", "cpu")
    torch.compile(lambda x: x * 2)(torch.ones(5))  # Starting the compiler is no workload's cost.
    if not pick_vec_isa():
        sys.exit("torch.compile would make scalar code, which is unfair (conda-forge: set LD_PRELOAD=libsleef.so.3)")
    threads = len(os.sched_getaffinity(0))  # What XLA uses.
    torch.set_num_threads(threads)
    flags = [f"--threads={threads}", f"--benchmark_min_time={options.seconds / ROUNDS}"]

    print(f"torch {torch.__version__}, jax {jax.__version__}, {threads} threads. Median milliseconds of warm calls.")
    heading("Workload", "Eager", "torch.compile", "jax.jit", "Norn", "Times faster", "Target", "Over hand-written")
    bars: Bars = []
    first_calls: dict[str, tuple[float | None, float, float, float]] = {}
    for name in options.workloads:
        calls: dict[str, Call] = {}
        if job := peer_torch.job(name, 1, "f32", "cpu"):
            calls["eager"] = partial(job[0], *job[1])
            calls["compiled"] = partial(torch.compile(job[0], dynamic=False, fullgraph=True), *job[1])
        function, arguments = peer_jax.job(name)
        calls["xla"] = partial(finish_jax, jax.jit(function), arguments)
        first = {peer: clock(call) for peer, call in calls.items()}
        turns: dict[str, list[float]] = {side: [] for side in [*calls, "norn"]}
        for _ in range(ROUNDS):
            for peer, call in calls.items():
                turns[peer].append(time_on_cpu(call, options.seconds / ROUNDS))
            results, device = run_norn(options.bench, f"^workload/{name}/", *flags)
            turns["norn"].append(results[f"workload/{name}/f32/1x"]["median_ms"])
        medians = {side: statistics.median(times) for side, times in turns.items()}
        eager, compiled, xla, norn = medians.get("eager"), medians.get("compiled"), medians["xla"], medians["norn"]
        results, device = run_norn(options.bench, f"^(by_hand|first_call/[a-z_]+)/{name}/", *flags)

        ratio, target = min(t for t in (eager, compiled, xla) if t) / norn, peers.suite()[name].target
        goal = f"{target:g}, {verdict(ratio >= target)}" if target else ""
        over = results.get(f"by_hand/{name}", {}).get("norn_over_hand")
        by_hand = f"{over:.2f} (at most 1.15), {verdict(over <= 1.15)}" if over else ""
        row(f"`{name}`", *map(number, (eager, compiled, xla, norn, ratio)), goal, by_hand)
        if target:
            bars.append((name, ratio, target))
        cold, warm = results[f"first_call/cold/{name}"], results[f"first_call/warm_disk/{name}"]
        first_calls[name] = first.get("compiled"), first["xla"], cold["median_ms"], warm["median_ms"]

    print("\nMilliseconds to the first result with empty caches, and for Norn with a warm disk cache too.")
    heading("Workload", "torch.compile", "jax.jit", "Norn", "Norn, warm disk")
    for name, times in first_calls.items():
        row(f"`{name}`", *map(number, times))
    columns = [[t for t in column if t] for column in zip(*first_calls.values(), strict=True)]
    means = [statistics.geometric_mean(column) if column else None for column in columns]
    row("Geometric mean", *map(number, means))
    xla_mean, norn_mean = (statistics.geometric_mean(column) for column in columns[1:3])
    print(f"\nA first call under 100 ms and under jax.jit's, by the mean: {verdict(norn_mean < min(100, xla_mean))}.")
    print(f"Every first call with a warm disk cache within 5 ms: {verdict(max(columns[3]) <= 5)}.")
    return f"Times faster than the fastest peer: {device}, {threads} threads", bars


def gpu_cases(name: str) -> list[tuple[str, int]]:
    types = ["f32", "bf16"] if peers.suite()[name].has_bf16 else ["f32"]
    return [(dtype, scale) for dtype in types for scale in ([1] if name == "tiny" else [1, 16])]


def gpu_calls(name: str, dtype: str, scale: int) -> tuple[Call, Call]:
    """In eager mode, and compiled."""
    import peer_torch
    import torch
    import torch._inductor.config

    # Launch shapes are then tuned again on the idle GPU, and not taken from the processes that compiled side by side.
    torch._inductor.config.autotune_local_cache = False
    job = peer_torch.job(name, scale, dtype, "cuda")
    assert job is not None
    return partial(job[0], *job[1]), partial(torch.compile(job[0], dynamic=False, fullgraph=True), *job[1])


def fill_compiler_cache(name: str) -> float:
    """Compiles every case of a workload. Returns the milliseconds of the listed one's first call."""
    import torch

    torch.compile(lambda x: x * 2)(torch.ones(5, device="cuda"))  # Starting the compiler is no workload's cost.
    return [clock(gpu_calls(name, dtype, scale)[1]) for dtype, scale in gpu_cases(name)][0]


def time_on_gpu(call: Call) -> float:
    """Median microseconds of device time. As in norn_bench, a batch waits behind other work until it is all queued."""
    import torch

    calls, samples = 20, []
    for _ in range(3):
        call()
        torch.cuda.synchronize()
    cycles = int((1 + 2 * calls * clock(call)) * 2e6)
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(cycles)
        call()
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) * 1e3 / calls)
    return statistics.median(samples)


def compare_on_gpu(options: argparse.Namespace) -> tuple[str, Bars]:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch

    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    names = [name for name in options.workloads if name != "threefry_uniform"]
    if not names:
        sys.exit("PyTorch has no Threefry to compare with")
    pattern = f"^(workload|first_call/cold)/({'|'.join(names)})/"
    results, device = run_norn(options.bench, pattern, "--device=cuda", "--benchmark_min_time=0.02")
    workers = max(1, min(len(names), len(os.sched_getaffinity(0)), torch.cuda.mem_get_info()[0] // 2**32))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        first_calls = list(pool.map(fill_compiler_cache, names))

    print(f"{device}, torch {torch.__version__}. Median microseconds of device time, by events around 20 calls.")
    heading("Workload", "Type", "Size", "Eager", "torch.compile", "Norn", "Times faster", "Target 1", "Of a copy")
    bars: Bars = []
    for name in names:
        for dtype, scale in gpu_cases(name):
            eager, compiled = map(time_on_gpu, gpu_calls(name, dtype, scale))
            result = results[f"workload/{name}/{dtype}/{scale}x"]
            norn = result["median_ms"] * 1e3
            share = f"{result['of_copy']:.0%}" if "of_copy" in result else ""
            times = map(number, (eager, compiled, norn, compiled / norn))
            row(f"`{name}`", dtype, f"{scale}x", *times, verdict(norn <= compiled), share)
            if scale == 16:
                bars.append((f"{name} {dtype}", compiled / norn, 1))

    print(f"\nMilliseconds to the first result with empty caches. torch.compile ran in {workers} processes at once.")
    heading("Workload", "torch.compile", "Norn")
    for name, first in zip(names, first_calls, strict=True):
        row(f"`{name}`", number(first), number(results[f"first_call/cold/{name}"]["median_ms"]))
    return f"Times faster than torch.compile at 16 times the suite's sizes: {device}", bars


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--bench", type=Path, default=Path("build/bin/norn_bench"), help="the norn_bench program")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=1.4, help="of warm calls for each time on the CPU")
    parser.add_argument("--svg", type=Path, help="write a chart to this file")
    options = parser.parse_args()
    options.workloads = options.workloads or list(peers.suite())
    if unknown := set(options.workloads) - set(peers.suite()):
        parser.error(f"no workload {', '.join(sorted(unknown))}; there are {', '.join(peers.suite())}")
    if not KEEP_MEMORY.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | KEEP_MEMORY)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TRITON_CACHE_DIR=f"{cache}/triton")
        title, bars = (compare_on_cpu if options.device == "cpu" else compare_on_gpu)(options)
    print(f"\nMeasured on {title.partition(': ')[2]}.")
    if options.svg and bars:
        options.svg.write_text(chart.draw(title, bars))


if __name__ == "__main__":
    main()
