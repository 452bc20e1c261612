"""What shows without a GPU that one would give the CPU's bits: it gets the same fusions, and CUDA runs those alike."""

import os
import re
import subprocess
from pathlib import Path
from unittest import mock

import norn
import numpy as np
import pytest
import torch
from norn import _launcher
from small_models import LANGUAGE_MODELS, small_batch, small_model
from torch._subclasses import FakeTensorMode
from zoo import EXACT

BUILD = Path(os.environ.get("NORN_BUILD_DIR", "build")).resolve()
STAND_IN = BUILD / "sim/libcuda.so.1"


class Compiled(Exception):
    """Ends a call before its first fusion runs."""


def statements_of_inference(model, tokens):
    """Without the copies, which PyTorch makes where its own attention for the device would have another layout."""
    torch.compiler.reset()
    with (
        torch.no_grad(),
        mock.patch("norn._lower.launcher", lambda *_: stop),
        pytest.raises(Compiled),
    ):
        torch.compile(model.eval(), fullgraph=True, **EXACT)(tokens, use_cache=False)
    fusions = norn.reports[-1].fusions
    assert {fusion.program.device.type for fusion in fusions} == {tokens.device.type}
    lines = re.sub(r"\bv\d+", "v", "".join(fusion.program.text for fusion in fusions)).splitlines()
    return [line for line in lines if line != "v = cast(v, f32)"]


def stop(*arguments):
    raise Compiled


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_model_on_a_gpu_is_written_as_on_the_cpu(name):
    texts = []
    for device in ("cpu", "cuda"):
        model = small_model(name)
        with FakeTensorMode():
            for module in model.modules():
                for key, x in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
                    fake = torch.empty(x.shape, dtype=x.dtype, device=device)
                    setattr(module, key, torch.nn.Parameter(fake) if isinstance(x, torch.nn.Parameter) else fake)
            tokens = torch.empty(2, 9, dtype=torch.int64, device=device)
        texts.append(statements_of_inference(model, tokens))
    assert texts[0] == texts[1] and any("attention(" in line for line in texts[0])


def record_calls(calls):
    """Each is a program, its arguments by name, and its results by name."""

    def launcher(program, names, layouts, constants, checks):
        function = _launcher.launcher(program, names, layouts, constants, checks)

        def recording(*arguments):
            given = dict(zip(names, arguments, strict=True)) | constants
            before = {name: x.detach().clone() if torch.is_tensor(x) else x for name, x in given.items()}
            results = function(*arguments)
            after = dict(zip((output.name for output in program.outputs), results, strict=False))
            after |= {entry.name: given[entry.name] for entry in program.parameters if entry.updated}
            calls.append((program, before, {name: x.detach().clone() for name, x in after.items()}))
            return results

        return recording

    return mock.patch("norn._lower.launcher", launcher)


def run_on_stand_in(program, arguments, folder):
    folder.mkdir()
    (folder / "fusion.norn").write_text(program.text)
    words = []
    for entry in program.parameters:
        if entry.kind == "tensor":
            np.save(folder / f"{entry.name}.npy", arguments[entry.name].numpy())
        words.append(f"{entry.name}={entry.name + '.npy' if entry.kind == 'tensor' else arguments[entry.name]}")
    command = [BUILD / "bin/norn", "run", "fusion.norn", *words, "--device", "cuda", "--out", "results"]
    environment = os.environ | {"NORN_CUDA_DRIVER": str(STAND_IN)}
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return {file.stem: np.load(file) for file in (folder / "results").iterdir()}


@pytest.mark.skipif(not STAND_IN.exists(), reason="the build has no CUDA back end")
def test_a_training_step_and_a_sampled_token_have_the_cpus_bits_on_the_stand_in(tmp_path):
    model, batch, calls = small_model("llama").train(), small_batch("llama"), []
    optimizer = torch.optim.AdamW(model.parameters())

    def sample(tokens, cache):
        return torch.multinomial(model(tokens, past_key_values=cache).logits[:, -1].softmax(-1), 1)

    with record_calls(calls):
        result = torch.compile(model, fullgraph=True, **EXACT)(**batch)
        result.loss.backward()
        torch.compile(optimizer.step, **EXACT)()
        with torch.no_grad():
            model.eval()
            torch.compile(sample, fullgraph=True, **EXACT)(batch["input_ids"][:, :1], result.past_key_values)
    assert len(calls) >= 4 and any(re.search("attention.*dropout", program.text) for program, _, _ in calls)
    for number, (program, arguments, expected) in enumerate(calls):
        got = run_on_stand_in(program, arguments, tmp_path / str(number))
        assert [name for name, tensor in expected.items() if got[name].tobytes() != tensor.numpy().tobytes()] == []
