"""Times Norn against NumPy, PyTorch eager, torch.compile and jax.jit on the same work, and prints Markdown tables."""

import argparse
import fnmatch
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import chart
import compare_tables
import compare_training
import peer_draws
import peer_lines
import peer_products
import peers
from timing import (
    ROUNDS,
    Bars,
    Call,
    clock,
    finish_jax,
    heading,
    number,
    row,
    run_norn,
    take_turns,
    time_on_gpu,
    verdict,
)

TABLES = {
    "products": compare_tables.Table("product", peer_products.table(), peer_products.calls, first_call_limit_ms=250),
    "lines": compare_tables.Table("line", peer_lines.table(), peer_lines.calls),
    "draws": compare_tables.Table("draw", peer_draws.table(), peer_draws.calls, timed_once_ms=1000),
}
# The rows whose geometric mean must reach 1.
MEAN_PREFIX = "gemm_"
# Rows that only a GPU finishes in reasonable time, and that run on a CPU only when they are named.
GPU_PREFIX = "large_"
# Peers allocate their outputs. With these, glibc keeps freed memory, so that they pay for no page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_ARENA_MAX": "1"}
# These hold OpenBLAS, PyTorch's own kernels, MKL, oneDNN and XLA's own code to AVX2.
ONLY_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def compare_on_cpu(options: argparse.Namespace, names: list[str]) -> tuple[str, Bars]:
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
    flags = [f"--threads={threads}", *(["--cpu=x86-64-v3"] if options.avx2 else [])]
    least_time = f"--benchmark_min_time={options.seconds / options.rounds}"

    print(f"torch {torch.__version__}, jax {jax.__version__}, {threads} threads. Median milliseconds of warm calls.")
    heading("Workload", "Eager", "torch.compile", "jax.jit", "Norn", "Times faster", "Target", "Over hand-written")
    bars: Bars = []
    first_calls: dict[str, tuple[float | None, float, float, float]] = {}
    for name in names:
        calls: dict[str, Call] = {}
        if job := peer_torch.job(name, 1, "f32", "cpu"):
            calls["eager"] = partial(job[0], *job[1])
            calls["compiled"] = partial(torch.compile(job[0], dynamic=False, fullgraph=True), *job[1])
        function, arguments = peer_jax.job(name)
        calls["xla"] = partial(finish_jax, jax.jit(function), arguments)
        first = {peer: clock(call) for peer, call in calls.items()}
        medians, norn, device = take_turns(options, calls, f"workload/{name}/f32/1x", flags)
        eager, compiled, xla = medians.get("eager"), medians.get("compiled"), medians["xla"]
        results, _ = run_norn(options.bench, f"^(by_hand|first_call/[a-z_]+)/{name}/", *flags, least_time)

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


def prepare_gpu() -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch

    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")


def compare_on_gpu(options: argparse.Namespace, names: list[str]) -> tuple[str, Bars]:
    import torch

    names = [name for name in names if name != "threefry_uniform"]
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


def choose(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, list[str]]:
    """What the command line names, by group."""
    groups = {"fusions": list(peers.suite())} | {group: list(table.rows) for group, table in TABLES.items()}
    if options.device == "cpu":
        groups["training"] = compare_training.NAMES
    known = [name for members in groups.values() for name in members]
    names: list[str] = []
    for pattern in options.workloads or groups:
        usual = [
            name for name in groups.get(pattern, []) if options.device == "cuda" or not name.startswith(GPU_PREFIX)
        ]
        if not (found := usual or fnmatch.filter(known, pattern)):
            parser.error(f"no workload {pattern}; there are {', '.join(known)}")
        names += found
    return {group: [name for name in members if name in names] for group, members in groups.items()}


def report_mean(bars: Bars) -> None:
    if ratios := [ratio for name, ratio, _ in bars if name.startswith(MEAN_PREFIX)]:
        mean = statistics.geometric_mean(ratios)
        print(
            f"\nThe geometric mean of the `{MEAN_PREFIX}` rows is {mean:.2f}, for a target of 1: {verdict(mean >= 1)}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = "a name, a pattern such as 'rows_*', fusions, products, lines, draws or training; default: all"
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=choices)
    parser.add_argument("--bench", type=Path, default=Path("build/bin/norn_bench"), help="the norn_bench program")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=1.4, help="of warm calls for each time on the CPU")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the turns into which those seconds are cut")
    parser.add_argument("--avx2", action="store_true", help="hold Norn to AVX2, and the peers as far as they allow")
    parser.add_argument("--svg", type=Path, help="write a chart to this file")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {options.rounds}")
    chosen = choose(parser, options)
    environment = KEEP_MEMORY | (ONLY_AVX2 if options.avx2 else {})
    if not environment.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | environment)

    bars: Bars = []
    title = ""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TRITON_CACHE_DIR=f"{cache}/triton")
        on_cpu = options.device == "cpu"
        if not on_cpu:
            prepare_gpu()
        if fusions := chosen["fusions"]:
            title, bars = (compare_on_cpu if on_cpu else compare_on_gpu)(options, fusions)
        for group, table in TABLES.items():
            if not chosen[group]:
                continue
            compare = compare_tables.on_cpu if on_cpu else compare_tables.on_gpu
            table_title, table_bars = compare(options, table, chosen[group])
            if on_cpu:
                report_mean(table_bars)
            # On a GPU the fusions have other peers than the tables, and so cannot share a chart with them.
            if on_cpu or not fusions:
                title, bars = table_title, bars + table_bars
        if chosen.get("training"):
            compare_training.compare(options, chosen["training"])
    if title:
        print(f"\nMeasured on {title.partition(': ')[2]}.")
    if options.svg and bars:
        options.svg.write_text(chart.draw(title, bars))


if __name__ == "__main__":
    main()
