"""A training step of BERT and GPT-2, in the default mode."""

import norn
import pytest
import torch
import transformers
from support import first_seed, left, masks_of, taken

MODELS = ["bert", "gpt2"]
LAYERS = 2
PYTORCHS = {"cpu": {"randint"}, "cuda": {"randint", "addmm", "mm", "bmm"}}


def make_model(name, p, device, layers=LAYERS):
    sizes = dict(vocab_size=50, hidden_size=32, num_hidden_layers=layers, num_attention_heads=2)
    common = dict(max_position_embeddings=40, attn_implementation="eager", use_cache=False, **sizes)
    # Large weights, or attention would be nearly uniform and its gradients nearly zero.
    common["initializer_range"] = 0.2
    if name == "bert":
        rates = dict(hidden_dropout_prob=p, attention_probs_dropout_prob=p)
        model = transformers.BertForMaskedLM(transformers.BertConfig(intermediate_size=64, **rates, **common))
    else:
        rates = dict(resid_pdrop=p, embd_pdrop=p, attn_pdrop=p)
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **rates, **common))
        model.loss_type = "ForCausalLM"
    return model.to(device).train()


def make_batch(length, device):
    tokens = torch.randint(50, (3, length), device=device)
    attended = torch.ones_like(tokens)
    attended[0, -1] = 0
    return dict(input_ids=tokens, attention_mask=attended, labels=tokens.masked_fill(attended == 0, -100))


def step(model, run, batch, seed=0):
    torch.manual_seed(seed)
    model.zero_grad()
    loss = run(**batch).loss
    loss.backward()
    return {"loss": loss.detach(), **{name: weight.grad for name, weight in model.named_parameters()}}


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=2e-6)


def assert_right_for_its_masks(model, compiled, batch, device):
    got = step(model, compiled, batch, seed=1)
    with masks_of(first_seed(1, device)):
        assert_close(got, step(model, model, batch))
    return got


@pytest.mark.parametrize("name", MODELS)
def test_matches_eager_without_dropout_at_every_length_from_one_compilation(name, device):
    model = make_model(name, 0.0, device, layers=1)
    compiled = torch.compile(model, backend="norn", fullgraph=True)
    for length in (11, 2, 3, 16, 33):
        batch = make_batch(length, device)
        for tensor in batch.values():
            torch._dynamo.mark_dynamic(tensor, 1)
        assert_close(step(model, compiled, batch), step(model, model, batch))
        assert [report.kind for report in norn.reports] == ["forward", "backward"]


@pytest.mark.parametrize("name", MODELS)
def test_with_dropout_repeats_and_is_right_and_leaves_only_the_seed_and_a_gpus_products(name, device):
    model = make_model(name, 0.1, device)
    compiled = torch.compile(model, backend="norn", fullgraph=True)
    for length in (12, 7):
        batch = make_batch(length, device)
        for tensor in batch.values():
            torch._dynamo.mark_dynamic(tensor, 1)
        got = assert_right_for_its_masks(model, compiled, batch, device)
    torch.testing.assert_close(step(model, compiled, batch, seed=1), got, rtol=0, atol=0 if device == "cpu" else 1e-6)
    assert step(model, compiled, batch, seed=2)["loss"] != got["loss"]

    assert len(norn.reports) == 2
    assert {operation.removeprefix("aten.") for operation in left()} <= PYTORCHS[device]
    count = taken().count
    assert count("norn.keep_mask") == 2 * (3 * LAYERS + 1)
    assert count("aten._softmax") == count("aten._softmax_backward_data") == LAYERS
    norms = sum(isinstance(module, torch.nn.LayerNorm) for module in model.modules())
    assert count("aten.native_layer_norm") == count("aten.native_layer_norm_backward") == norms
    assert count("aten.gelu_backward") == LAYERS + 1 if name == "bert" else count("aten.tanh_backward") == LAYERS
    if device == "cuda":
        # Equal layers share their programs.
        assert all(len({fusion.program for fusion in report.fusions}) < len(report.fusions) for report in norn.reports)


@pytest.mark.parametrize("name", MODELS)
def test_checkpointed_layers_rebuild_their_masks(name, device):
    model = make_model(name, 0.1, device)
    batch = make_batch(9, device)
    with masks_of(first_seed(1, device)):
        expected = step(model, model, batch)
    model.activation_checkpointing_enable({"use_reentrant": False})
    model.disable_input_require_grads()
    assert_close(step(model, torch.compile(model, backend="norn", fullgraph=True), batch, seed=1), expected)
    assert "aten._softmax" in [name for fusion in norn.reports[-1].fusions for name in fusion.operations]
