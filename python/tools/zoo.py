"""The pretrained models, loaded by name from the Hugging Face hub as a user would, and batches for them."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
import transformers

EXACT: dict[str, Any] = {"backend": "norn", "options": {"exact": True}}

Batch = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Model:
    name: str
    loader: str

    @property
    def is_language_model(self) -> bool:
        return self.loader == "AutoModelForCausalLM"

    def load(self) -> Any:
        """In f32. Its weights stay mapped from their file, if that has this type."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model = getattr(transformers, self.loader).from_pretrained(self.name, dtype=torch.float32)
        if self.is_language_model:
            # Without it GPT-2 logs a warning, at which PyTorch would cut the graph.
            model.loss_type = "ForCausalLM"
        return model

    def batch(self, device: str) -> Batch:
        """Two images, or two texts of which the last is padded, with labels if the model takes them."""
        return {name: tensor.to(device) for name, tensor in self._batch().items()}

    def _batch(self) -> Batch:
        if "Image" in self.loader:
            pixels = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
            return {"pixel_values": pixels, "labels": torch.tensor([3, 500])}
        batch = self._tokenized(
            ["The same seed gives the same bits, wherever the model runs.", "So does a short text."]
        )
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        return batch if self.loader == "AutoModel" else batch | {"labels": labels}

    def _tokenized(self, texts: list[str]) -> Batch:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, padding_side="right")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return dict(tokenizer(texts, padding=True, return_tensors="pt"))


MODELS = {
    "distilgpt2": Model("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "SmolLM2": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    "MiniLM": Model("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "t5-small": Model("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    "ViT": Model("google/vit-base-patch16-224", "AutoModelForImageClassification"),
    "ResNet-18": Model("microsoft/resnet-18", "AutoModelForImageClassification"),
}


def random_tokens(rows: int, length: int) -> torch.Tensor:
    return torch.randint(1000, 5000, (rows, length), generator=torch.Generator().manual_seed(0))


def in_new_process(function: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """Its result, from a process that has compiled nothing yet and has these variables too."""
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
