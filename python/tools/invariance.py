"""What a language model's bits must not depend on: the batch, the threads, the cache and the processor."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

import norn
import torch
from zoo import EXACT, Batch

NEW_TOKENS = 12
TRAINING_STEPS = 20


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8)


def _differing(got: torch.Tensor, expected: torch.Tensor) -> float:
    """The share of the elements whose bits differ."""
    assert got.shape == expected.shape and got.numel() > 0
    return float((_bits(got) != _bits(expected)).view(got.numel(), -1).any(1).double().mean())


def changed_logits(model: Any, batch: Batch, exact: bool = True) -> dict[str, float]:
    """The share of a text's logits that each circumstance changes. The text is the batch's last, which is padded."""

    def prepare(function: Any) -> Any:
        return torch.compile(function, fullgraph=True, **EXACT) if exact else function

    model.forward = prepare(model.eval().forward)
    log_softmax = prepare(lambda logits: logits.log_softmax(-1))
    length = int(batch["attention_mask"][-1].sum())
    assert length < batch["attention_mask"].shape[1]
    prompt = batch["input_ids"][-1:, :length]
    # Each kind of call below is a compilation or two of the same function.
    with torch._dynamo.config.patch(recompile_limit=16):
        with torch.no_grad():
            with threads(1):
                on_one_thread = model(prompt).logits[0]
            with threads(2):
                alone = model(prompt).logits[0]
            batched = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits[-1, :length]
            text, sampled = _generate(model, prompt)
            in_one_pass = model(text).logits[0, length - 1 : -1]
        trained = model(text, labels=text, use_cache=False).logits[0, length - 1 : -1]
        probabilities = _differing(log_softmax(trained), torch.cat([log_softmax(row[None]) for row in sampled]))
    del model.forward
    return {
        "in a padded batch": _differing(batched, alone),
        "on one thread": _differing(on_one_thread, alone),
        "from the cache": _differing(sampled, in_one_pass),
        "the trainer's log-probabilities": probabilities,
    }


def _generate(model: Any, prompt: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The finished text, and the logits from which each new token was drawn."""
    options = {"do_sample": True, "min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    result = model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
    return result.sequences, torch.cat(result.logits)


def digest_of_training(model: Any, tokens: torch.Tensor, thread_count: int) -> str:
    """Of each loss and the final weights, after steps of AdamW with dropout, clipping and a falling rate."""
    rate = torch.tensor(1e-4)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=rate)
    run = torch.compile(model, fullgraph=True, **EXACT)
    clip = torch.compile(torch.nn.utils.clip_grad_norm_, **EXACT)
    update = torch.compile(optimizer.step, **EXACT)
    digest, losses = hashlib.sha256(), []
    torch.manual_seed(0)
    with threads(thread_count), norn.exact_only():
        for step in range(TRAINING_STEPS):
            rate.fill_(1e-4 * (1 - step / TRAINING_STEPS))
            losses.append(run(tokens, labels=tokens, use_cache=False).loss)
            losses[-1].backward()
            clip(list(model.parameters()), 1.0)
            update()
            optimizer.zero_grad()
    assert losses[-1] < losses[0], "the model has learnt nothing"
    for tensor in (*losses, *model.parameters()):
        digest.update(_bits(tensor).numpy())
    return digest.hexdigest()
