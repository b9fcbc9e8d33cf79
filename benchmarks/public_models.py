"""Traces and ONNX files of public models, which are loaded by name. See profile_fidelity.py."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch.profiler import profile

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = 128
Step = Callable[[], object]


def _tokens(count: int) -> Any:
    return torch.randint(1000, (1, count))


def _smollm(dtype: Any, decodes: bool) -> Step:
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=dtype)
    prompt = _tokens(PROMPT_TOKENS)
    if not decodes:
        return lambda: model(prompt, logits_to_keep=1)
    cache, token = model(prompt).past_key_values, _tokens(1)
    return lambda: model(token, past_key_values=cache)


def _resnet() -> Step:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    model.to(memory_format=torch.channels_last)
    images = torch.randn(1, 3, 224, 224).to(memory_format=torch.channels_last)
    return lambda: model(images)


def _vit() -> Step:
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return functools.partial(model, torch.randn(1, 3, 224, 224))


def _whisper() -> Step:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    return functools.partial(model.generate, torch.randn(1, 80, 3000), max_new_tokens=8)


TRACED: dict[str, Callable[[], Step]] = {
    **{
        f"smollm2-{phase}-{dtype}": functools.partial(
            _smollm, getattr(torch, dtype), phase == "decode"
        )
        for dtype in ("float32", "bfloat16")
        for phase in ("prefill", "decode")
    },
    "resnet50-channels-last": _resnet,
    "vit": _vit,
    "whisper": _whisper,
}


@torch.no_grad()  # type: ignore[untyped-decorator]
def write_trace(name: str, path: Path) -> None:
    """Of five steps, the one of middle length."""
    step = TRACED[name]()
    step()
    times = {}
    for i in range(5):
        with profile(record_shapes=True) as profiler:
            start = time.perf_counter()
            step()
            times[path.with_suffix(f".{i}")] = time.perf_counter() - start
        profiler.export_chrome_trace(str(path.with_suffix(f".{i}")))
    sorted(times, key=times.__getitem__)[2].rename(path)


def _minilm(path: Path) -> dict[str, Any]:
    path.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ids = _tokens(PROMPT_TOKENS)
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def _fused_minilm(path: Path) -> dict[str, Any]:
    """As ONNX Runtime rewrites it."""
    inputs = _minilm(path.with_suffix(".plain"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.with_suffix(".plain"), options)
    return inputs


def _decoder(path: Path) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        SMOLLM, dtype=torch.float32, use_cache=False, attn_implementation="eager"
    )
    inputs = {"input_ids": _tokens(PROMPT_TOKENS)}
    torch.onnx.export(model, (), str(path), kwargs=inputs, input_names=list(inputs), verbose=False)
    return inputs


# Each writes a file, and returns inputs for it.
EXPORTED: dict[str, Callable[[Path], dict[str, Any]]] = {
    "minilm-onnx": _minilm,
    "minilm-fused-onnx": _fused_minilm,
    "smollm2-onnx": _decoder,
}
