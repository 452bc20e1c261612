"""Times a training step with dropout of small BERT and GPT-2 models: eager, Inductor and Norn, taking turns."""

import argparse
import statistics
import time
from typing import Any

import norn
import torch
import transformers
from norn.backend import compile_graph
from torch._inductor.cpu_vec_isa import pick_vec_isa


def make_model(name: str, options: argparse.Namespace) -> torch.nn.Module:
    common: dict[str, Any] = {
        "vocab_size": options.vocabulary,
        "hidden_size": options.width,
        "num_hidden_layers": options.layers,
        "num_attention_heads": max(1, options.width // 64),
        "max_position_embeddings": options.length,
        "attn_implementation": "eager",
        "use_cache": False,
    }
    if name == "bert":
        return transformers.BertForMaskedLM(transformers.BertConfig(intermediate_size=4 * options.width, **common))
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **common))
    model.loss_type = "ForCausalLM"
    return model


def time_steps(model: torch.nn.Module, step: Any, tokens: torch.Tensor, count: int) -> float:
    """Milliseconds for one forward and backward pass."""
    synchronize = torch.cuda.synchronize if tokens.is_cuda else lambda: None
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        model.zero_grad()
        step(tokens, labels=tokens).loss.backward()
    synchronize()
    return (time.perf_counter() - start) * 1000 / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--models", nargs="+", choices=["bert", "gpt2"], default=["bert", "gpt2"])
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    for name, default in {"batch": 8, "length": 128, "width": 128, "layers": 2, "vocabulary": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--rounds", type=int, default=15, help="turns that each contender takes")
    parser.add_argument("--steps", type=int, default=3, help="steps in a turn")
    parser.add_argument("--report", action="store_true", help="show what Norn left to PyTorch")
    options = parser.parse_args()

    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {vars(options)}")
    if options.device == "cpu":
        # Inductor falls back to scalar code without a word when its probe fails, which would flatter Norn.
        print(f"Inductor's vector instructions: {pick_vec_isa()}")
    print(f"{'model':6}{'contender':10}{'first step, s':>15}{'median, ms':>12}{'best, ms':>10}{'median / norn':>15}")
    for name in options.models:
        torch.manual_seed(0)
        torch.compiler.reset()
        norn.reports.clear()
        model = make_model(name, options).to(options.device, getattr(torch, options.dtype)).train()
        tokens = torch.randint(options.vocabulary, (options.batch, options.length), device=options.device)
        steps = {
            "eager": model,
            "inductor": torch.compile(model, backend="inductor"),
            "norn": torch.compile(model, backend=compile_graph),
        }
        first = {contender: time_steps(model, step, tokens, 1) / 1000 for contender, step in steps.items()}
        times: dict[str, list[float]] = {contender: [] for contender in steps}
        for _ in range(options.rounds):
            for contender, step in steps.items():
                time_steps(model, step, tokens, 1)
                times[contender].append(time_steps(model, step, tokens, options.steps))
        for contender, own in times.items():
            median = statistics.median(own)
            ratio = median / statistics.median(times["norn"])
            print(f"{name:6}{contender:10}{first[contender]:15.1f}{median:12.2f}{min(own):10.2f}{ratio:15.2f}")
        if options.report:
            print(*norn.reports, sep="\n")


if __name__ == "__main__":
    main()
