"""Small random models of the architectures that `./dev models` downloads, and batches for them."""

import torch
import transformers as tf

WORDS = 50
# Large weights, or attention would be nearly uniform and its gradients nearly zero.
SIZES = dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=4, initializer_range=0.2)
TEXT = dict(vocab_size=WORDS, bos_token_id=0, eos_token_id=0, pad_token_id=0, **SIZES)

BUILDERS = {
    "gpt2": lambda: tf.GPT2LMHeadModel(tf.GPT2Config(**TEXT)),
    "llama": lambda: tf.LlamaForCausalLM(
        tf.LlamaConfig(intermediate_size=64, num_key_value_heads=2, attention_dropout=0.1, **TEXT)
    ),
    "bert": lambda: tf.BertForMaskedLM(tf.BertConfig(intermediate_size=64, **TEXT)),
    "t5": lambda: tf.T5ForConditionalGeneration(
        tf.T5Config(vocab_size=WORDS, d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4, decoder_start_token_id=0)
    ),
    "vit": lambda: tf.ViTForImageClassification(tf.ViTConfig(image_size=32, intermediate_size=64, **SIZES)),
    "resnet": lambda: tf.ResNetForImageClassification(
        tf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    ),
}
LANGUAGE_MODELS = ["gpt2", "llama"]


def small_model(name, device="cpu"):
    torch.manual_seed(0)
    model = BUILDERS[name]()
    if name in LANGUAGE_MODELS:
        model.loss_type = "ForCausalLM"
    return model.to(device)


def small_batch(name, device="cpu", length=9):
    """The last text is padded."""
    generator = torch.Generator().manual_seed(0)
    if name in ("vit", "resnet"):
        batch = dict(pixel_values=torch.randn(2, 3, 32, 32, generator=generator), labels=torch.tensor([0, 1]))
    else:
        tokens, attended = torch.randint(1, WORDS, (2, length), generator=generator), torch.ones(2, length).long()
        attended[-1, -4:] = 0
        batch = dict(input_ids=tokens, attention_mask=attended, labels=tokens.masked_fill(attended == 0, -100))
    return {key: tensor.to(device) for key, tensor in batch.items()}
