"""Holds pretrained models from the Hugging Face hub to eager: a forward pass and a training step under Norn.

Each is loaded by `from_pretrained` with no further step, so its weights are mapped from their file. The error of a
result is its distance from eager's, relative to the size of eager's. Under autocast, eager's own distance from its f32
result is the measure of what is close. Dropout is off, because Norn's masks are not eager's.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import norn
import torch
import transformers

MODELS = {
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "distilbert/distilbert-base-uncased": "AutoModelForMaskedLM",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "AutoModelForSequenceClassification",
    "google-t5/t5-small": "AutoModelForSeq2SeqLM",
    "microsoft/resnet-50": "AutoModelForImageClassification",
    "google/vit-base-patch16-224": "AutoModelForImageClassification",
}
LEARNING_RATE = 1e-4
F32_TOLERANCE = 1e-3
# How many times eager's own error under autocast Norn may be from eager.
AUTOCAST_TOLERANCE = 3

Results = dict[str, torch.Tensor]


def make_batch(name: str) -> dict[str, torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    if "Image" in MODELS[name]:
        return {"pixel_values": torch.randn(2, 3, 224, 224, generator=generator), "labels": torch.tensor([3, 500])}
    tokens = torch.randint(1000, 5000, (2, 16), generator=generator)
    return {"input_ids": tokens, "labels": torch.tensor([0.0, 1.0]) if "Classification" in MODELS[name] else tokens}


def train(name: str, prepare: Callable[[Any], Any], autocast: bool) -> Results:
    """The logits, the gradients of one step of SGD, and the logits after it."""
    model = getattr(transformers, MODELS[name]).from_pretrained(name)
    run, batch = prepare(model), make_batch(name)

    def forward() -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            return run(**batch)

    with torch.no_grad():
        results = {"logits": forward().logits}
    forward().loss.backward()
    results["gradients"] = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    torch.optim.SGD(model.parameters(), lr=LEARNING_RATE).step()
    with torch.no_grad():
        return results | {"logits after a step": forward().logits}


def error(got: torch.Tensor, expected: torch.Tensor) -> float:
    return float((got.float() - expected.float()).square().sum().sqrt() / expected.float().square().sum().sqrt())


def check(name: str) -> bool:
    exact = train(name, lambda model: model, autocast=False)
    passed = True
    for autocast in (False, True):
        torch.compiler.reset()
        norn.reports.clear()
        expected = train(name, lambda model: model, autocast) if autocast else exact
        got = train(name, lambda model: torch.compile(model, backend="norn"), autocast)
        fusions = sum(len(report.fusions) for report in norn.reports)
        print(f"{name}, {'bf16 autocast' if autocast else 'f32'}: {fusions} fusions in {len(norn.reports)} graphs")
        for what, value in got.items():
            limit = max(F32_TOLERANCE, AUTOCAST_TOLERANCE * error(expected[what], exact[what]))
            found = error(value, expected[what])
            is_close = fusions > 0 and found <= limit and value.dtype == expected[what].dtype
            print(f"  {what:20} error {found:.1e}, limit {limit:.1e}  {'ok' if is_close else 'WRONG'}", flush=True)
            passed &= is_close
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"all, or some of {', '.join(MODELS)}")
    names = parser.parse_args().models or ["distilbert/distilgpt2"]
    names = list(MODELS) if names == ["all"] else names
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"unknown model {unknown[0]}; choose from {', '.join(MODELS)}")
    transformers.logging.disable_progress_bar()
    sys.exit(0 if all([check(name) for name in names]) else 1)


if __name__ == "__main__":
    main()
