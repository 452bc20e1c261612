"""Downloads models from the Hugging Face hub, checks and times exact mode, and prints the manual's tables."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator

import closeness
import invariance
import speed
import torch
from zoo import MODELS, Model, in_new_process

# The one with the narrowest vectors that Norn compiles for.
OTHER_PROCESSOR = "x86-64-v2"
CONTENDERS = ["eager", "inductor", "default", "exact"]
WRONG = "WRONG"

# A table's heading, and then its rows.
Table = Iterator[list[str]]


def language_models(options: argparse.Namespace) -> dict[str, Model]:
    return {name: MODELS[name] for name in options.models if MODELS[name].is_language_model}


def closeness_table(options: argparse.Namespace) -> Table:
    yield ["Error", "Outputs", "Gradients", "Outputs, autocast", "Gradients, autocast"]
    for name in options.models:
        row = [name]
        for autocast in (False, True):
            torch.compiler.reset()
            model = MODELS[name].load().to(options.device)
            for each in closeness.distances(model, MODELS[name].batch(options.device), autocast).values():
                row.append(f"{each.error:.1e}" if each.is_close else f"{each.error:.1e} {WRONG}")
        yield row


def invariance_table(options: argparse.Namespace) -> Table:
    yield ["Changed", "In a padded batch", "On one thread", "From the cache", "Trainer's log-probabilities"]
    for (name, model), exact in itertools.product(language_models(options).items(), (False, True)):
        torch.compiler.reset()
        shares = invariance.changed_logits(model.load().to(options.device), model.batch(options.device), exact)
        cells = [f"{share:.0%} {WRONG}" if exact and share else f"{share:.0%}" for share in shares.values()]
        yield [f"{name}, {'exact' if exact else 'eager'}", *cells]


def digest_of_training(model: Model, device: str, threads: int) -> str:
    tokens = model.batch(device)["input_ids"][:1]
    loaded = model.load().to(device)
    # A Llama has only this dropout, and comes with it off.
    for module in loaded.modules():
        if hasattr(module, "attention_dropout"):
            module.attention_dropout = 0.1
    return invariance.digest_of_training(loaded, tokens, threads)[:16]


def training_table(options: argparse.Namespace) -> Table:
    yield ["Digest", f"2 threads, {options.device}", f"1 thread, {OTHER_PROCESSOR}"]
    for name, model in language_models(options).items():
        own = in_new_process(digest_of_training, model, options.device, 2)
        other = in_new_process(digest_of_training, model, "cpu", 1, NORN_CPU=OTHER_PROCESSOR)
        yield [name, own, other if other == own else f"{other} {WRONG}"]


def speed_table(options: argparse.Namespace) -> Table:
    yield ["Median, ms", "Eager", "Inductor", "Norn", "Norn, exact", "Speed-up of exact"]
    for (name, model), workload in itertools.product(language_models(options).items(), options.workloads):
        times = speed.race(model, workload, CONTENDERS, options.rounds)
        speed_up = min(times["eager"], times["inductor"]) / times["exact"]
        yield [f"{name}, {workload}", *(f"{1000 * time:.1f}" for time in times.values()), f"{speed_up:.2f}"]


def first_call_table(options: argparse.Namespace) -> Table:
    yield ["First call, s", "Inductor", "Norn, exact"]
    for name, model in language_models(options).items():
        yield [name, *(f"{speed.first_call(model, contender):.1f}" for contender in ("inductor", "exact"))]


TABLES: dict[str, Callable[[argparse.Namespace], Table]] = {
    "closeness": closeness_table,
    "invariance": invariance_table,
    "training": training_table,
    "speed": speed_table,
    "first-call": first_call_table,
}


def show(table: Table) -> bool:
    """Prints each row as Markdown when it is ready, and tells whether all are right."""
    heading, is_right = next(table), True
    for row in itertools.chain([heading, ["---"] * len(heading)], table):
        print(f"| {' | '.join(row)} |", flush=True)
        is_right &= not any(cell.endswith(WRONG) for cell in row)
    print()
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    for flag, choices in (("--models", MODELS), ("--tables", TABLES), ("--workloads", speed.WORKLOADS)):
        parser.add_argument(flag, nargs="+", choices=choices, default=list(choices), help="default: all")
    parser.add_argument("--rounds", type=int, default=7, help="timed turns of each contender (default 7)")
    parser.add_argument("--device", default="cpu", help="for the checks; times are the CPU's (default cpu)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    sys.exit(0 if all([show(TABLES[name](options)) for name in options.tables]) else 1)


if __name__ == "__main__":
    main()
