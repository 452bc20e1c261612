"""Whole models in exact mode, by the checks that `./dev models` makes of pretrained ones."""

import closeness
import invariance
import norn
import pytest
import torch
from conftest import needs_gpu
from small_models import BUILDERS, LANGUAGE_MODELS, small_batch, small_model
from support import left
from zoo import EXACT, in_new_process


@pytest.mark.parametrize("autocast", [False, True], ids=["f32", "autocast"])
@pytest.mark.parametrize("name", BUILDERS)
def test_nothing_is_left_to_pytorch_and_results_are_close(name, autocast, device):
    distances = closeness.distances(small_model(name, device), small_batch(name, device), autocast)
    assert all(distance.is_close for distance in distances.values()), distances
    assert [report.kind for report in norn.reports] == ["forward", "backward"] and left() == {}


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_logits_depend_on_no_batch_thread_count_or_cache(name, device):
    changed = invariance.changed_logits(small_model(name, device), small_batch(name, device))
    assert not any(changed.values()), changed


def test_eagers_logits_do_depend_on_the_cache():
    assert invariance.changed_logits(small_model("llama"), small_batch("llama"), exact=False)["from the cache"] > 0


def test_a_static_cache_gives_the_logits_of_one_pass(device):
    model, prompt = small_model("llama", device).eval(), small_batch("llama", device)["input_ids"][:1]
    model.forward = torch.compile(model.forward, fullgraph=True, **EXACT)
    options = dict(min_new_tokens=3, max_new_tokens=3, output_logits=True, return_dict_in_generate=True)
    result = model.generate(prompt, cache_implementation="static", disable_compile=True, **options)
    with torch.no_grad():
        assert torch.equal(torch.cat(result.logits), model(result.sequences).logits[0, -4:-1])


def train(name, threads, device="cpu"):
    return invariance.digest_of_training(small_model(name, device), small_batch(name, device)["input_ids"], threads)


def test_training_with_dropout_repeats_on_other_threads_and_narrower_vectors():
    assert train("gpt2", 2) == in_new_process(train, "gpt2", 1, NORN_CPU="x86-64-v2")


@needs_gpu
@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_gpu_gives_the_cpus_logits_and_gradients(name):
    results = [
        closeness.passes(small_model(name, device), small_batch(name, device), exact=True, autocast=False)
        for device in ("cpu", "cuda")
    ]
    torch.testing.assert_close(*results, rtol=0, atol=0, check_device=False)
