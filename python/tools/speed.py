"""Times a language model's decoding, prefill and training step: eager, Inductor and Norn take turns in one process."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from zoo import EXACT, Model, in_new_process, random_tokens

PROMPT, NEW_TOKENS = 64, 32
PREFILL = 512
TRAINING_BATCH = (4, 128)
WARM_UPS = 2

Prepare = Callable[[Any], Any]
# Runs once, and gives the seconds that count.
Trial = Callable[[], float]

CONTENDERS: dict[str, Prepare] = {
    "eager": lambda function: function,
    "inductor": torch.compile,
    "default": lambda function: torch.compile(function, backend="norn"),
    "exact": lambda function: torch.compile(function, **EXACT),
}


def _timed(work: Callable[[], Any]) -> Trial:
    def trial() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return trial


def decoding(model: Any, prepare: Prepare) -> Trial:
    """The median time from one token of `generate` to the next."""
    own, prompt = model.eval().forward, random_tokens(1, PROMPT)
    forward = prepare(own)

    def trial() -> float:
        times = []

        def note_time(_tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            times.append(time.perf_counter())
            return scores

        model.forward = forward
        length = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        model.generate(prompt, attention_mask=torch.ones_like(prompt), logits_processor=[note_time], **length)
        model.forward = own
        return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))

    return trial


def prefill(model: Any, prepare: Prepare) -> Trial:
    """One pass over a prompt, which gives its cache and all its logits."""
    run, prompt = prepare(model.eval()), random_tokens(1, PREFILL)
    return _timed(torch.no_grad()(lambda: run(prompt)))


def training(model: Any, prepare: Prepare) -> Trial:
    """The forward and backward passes, with the model's own dropout, and a step of AdamW."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6)
    run, update, tokens = prepare(model.train()), prepare(optimizer.step), random_tokens(*TRAINING_BATCH)

    def step() -> None:
        run(tokens, labels=tokens, use_cache=False).loss.backward()
        update()
        optimizer.zero_grad()

    return _timed(step)


WORKLOADS = {"decoding": decoding, "prefill": prefill, "training": training}


def race(model: Model, workload: str, contenders: list[str], rounds: int) -> dict[str, float]:
    """Each contender's median, in seconds."""
    torch.compiler.reset()
    loaded = model.load()
    trials = {name: WORKLOADS[workload](loaded, CONTENDERS[name]) for name in contenders}
    # The contenders share one budget of compilations, and past it PyTorch would run them uncompiled.
    with torch._dynamo.config.patch(recompile_limit=32, fail_on_recompile_limit_hit=True):
        turns = [{name: trial() for name, trial in trials.items()} for _ in range(WARM_UPS + rounds)]
    return {name: statistics.median(turn[name] for turn in turns[WARM_UPS:]) for name in contenders}


def first_call(model: Model, contender: str) -> float:
    """The seconds of a first prefill, with its compilation, in a new process whose caches are empty."""
    with tempfile.TemporaryDirectory() as caches:
        folders = {"NORN_CACHE_DIR": f"{caches}/norn", "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor"}
        return float(in_new_process(_first_call, model, contender, **folders))


def _first_call(model: Model, contender: str) -> float:
    return prefill(model.load(), CONTENDERS[contender])()
