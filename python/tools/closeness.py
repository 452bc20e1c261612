"""Holds a model's forward and backward passes in exact mode to eager's.

The error of a result is its distance from eager's, relative to the size of eager's. Under autocast, eager's own
distance from its f32 result is the measure of what is close. Dropout is off, because Norn's masks are not eager's.
"""

import contextlib
from dataclasses import dataclass
from typing import Any

import norn
import torch
from zoo import EXACT, Batch

F32_TOLERANCE = 1e-3
# How many times eager's own error under autocast Norn may be from eager.
AUTOCAST_TOLERANCE = 3

Results = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Distance:
    error: float
    limit: float

    @property
    def is_close(self) -> bool:
        return self.error <= self.limit


def passes(model: Any, batch: Batch, *, exact: bool, autocast: bool) -> Results:
    """The outputs and all gradients. In exact mode it raises if anything that computes is left to PyTorch."""

    def forward() -> tuple[torch.Tensor, torch.Tensor]:
        result = model(**batch)
        if "labels" in batch:
            return result.logits, result.loss
        return result.last_hidden_state, result.last_hidden_state.sin().mean() + result.pooler_output.mean()

    run = torch.compile(forward, fullgraph=True, **EXACT) if exact else forward
    model.zero_grad()
    with norn.exact_only() if exact else contextlib.nullcontext():
        with torch.autocast(model.device.type, torch.bfloat16, enabled=autocast):
            outputs, loss = run()
        loss.backward()
    gradients = [weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]
    return {"outputs": outputs.detach(), "gradients": torch.cat(gradients)}


def _error(got: torch.Tensor, expected: torch.Tensor) -> float:
    assert got.dtype == expected.dtype
    return float((got.double() - expected.double()).norm() / expected.double().norm())


def distances(model: Any, batch: Batch, autocast: bool) -> dict[str, Distance]:
    """Of the outputs and of the gradients. Batch norms use the batch's statistics, as they do in training."""
    for module in model.modules():
        module.training = isinstance(module, torch.nn.BatchNorm2d)
    expected = passes(model, batch, exact=False, autocast=autocast)
    precise = passes(model, batch, exact=False, autocast=False) if autocast else expected
    found = {}
    for name, got in passes(model, batch, exact=True, autocast=autocast).items():
        own_error = _error(expected[name].float(), precise[name])
        found[name] = Distance(_error(got, expected[name]), max(F32_TOLERANCE, AUTOCAST_TOLERANCE * own_error))
    return found
