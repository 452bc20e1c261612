"""What several test files share."""

import contextlib
from unittest import mock

import norn
import torch


def taken():
    return [name for report in norn.reports for fusion in report.fusions for name in fusion.operations]


def left():
    return {item.operation: item.reason for report in norn.reports for item in report.left}


def first_seed(manual_seed, device):
    """The seed of the first compiled graph that runs after torch.manual_seed."""
    torch.manual_seed(manual_seed)
    return torch.randint(2**63 - 1, [], device=device).cpu()


@contextlib.contextmanager
def masks_of(seed):
    """Eager dropout takes the masks of this seed, which the reference interpreter draws from a plain generator."""
    generator = norn.Generator(int(seed))
    draw = norn.Program("dim n\nscalar keep: f64\nmask = bernoulli([n], keep)\noutput mask", "reference")

    def dropout(x, p=0.5, training=True, inplace=False):
        assert training and not inplace
        (mask,) = draw(1 - p, x.numel(), generator=generator)
        return x * mask.view(x.shape).to(x.device) * (1 / (1 - p))

    with mock.patch("torch.nn.functional.dropout", dropout):
        yield
