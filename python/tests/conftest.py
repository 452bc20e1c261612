"""Every test starts with no compiled graph, and runs on each device that there is."""

import norn
import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)
    norn.reports.clear()
