"""A local VLM against one `generate` call an image, and an endpoint against a bare concurrent client.

python -m benchmarks.verifier cpu        SmolVLM-256M, with its real weights
python -m benchmarks.verifier gpu        the Qwen3-VL-8B architecture, with random weights
python -m benchmarks.verifier endpoint
"""

import itertools
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai

from benchmarks.common import delayed_endpoint, make_images, report, timed, write_records
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm.chat import Message, Sampling
from redmark.models.vlm.endpoint import data_url
from redmark.storage.workspace import Workspace
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows import exporting
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.predicting import run_verifier
from tests.support.data import load

TOKENS = 100
QWEN3_VL_8B = {
    "text": {
        "vocab_size": 151_936,
        "hidden_size": 4096,
        "intermediate_size": 12_288,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "initializer_range": 0.02,
        "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]},
    },
    "vision": {
        "depth": 27,
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_heads": 16,
        "out_hidden_size": 4096,
        "deepstack_visual_indexes": [8, 16, 24],
        "initializer_range": 0.02,
    },
}


def every_other_passes(rows):
    """An ending for one batch. Its first call for each row sees the verdict token, and every other row stops there."""
    calls = itertools.count()

    def ending(_reply):
        call = next(calls)
        return "finished" if call < rows and call % 2 else None

    return ending


def local(chat, folder, count, alone):
    """Neither model follows the reply format untrained, so both sides are held to the same reply lengths."""
    make_images(folder, 2 * count + 1)
    dialect = exporting.dialect_for(None, VerifierOptions())
    chat.stop_ids = set()  # so that no reply ends by itself
    pictures = [Picture.from_file(folder / f"{index}.png") for index in range(2 * count + 1)]
    messages = [
        Message([(one, one.size)], dialect.request("judge", "a heron beside " + "two green bicycles, " * (1 + i % 3)))
        for i, one in enumerate(pictures)
    ]

    def stock(message):
        content = [{"type": "image", "image": message.pictures[0][0].load()}, {"type": "text", "text": message.text}]
        turn = [{"role": "user", "content": content}]
        inputs = chat.processor.apply_chat_template(
            turn, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        chat.model.generate(
            **inputs.to(chat.model.device), max_new_tokens=TOKENS, min_new_tokens=TOKENS, do_sample=False
        ).tolist()

    def ours(chosen, passing):
        for start in range(0, count, chat.batch_size):
            batch = chosen[start : start + chat.batch_size]
            if passing:
                sampling = Sampling(TOKENS, opening='{"answer":', ending=every_other_passes(len(batch)))
            else:
                sampling = Sampling(TOKENS, ending=lambda _: None)
            chat.complete(batch, sampling, Progress())

    stock(messages[-1])  # warms up
    with timed() as baseline:
        for message in messages[:alone]:
            stock(message)
    for name, chosen, passing in (
        ("full replies", messages[:count], False),
        ("verdict first, half passing", messages[count:-1], True),
    ):
        with timed() as watch:
            ours(chosen, passing)
        each = watch.seconds / count
        theirs = baseline.seconds / alone
        report(name, device=str(chat.model.device), seconds_each=each, baseline=theirs, ratio=theirs / each)


def random_qwen():
    import torch
    from transformers import AutoModelForImageTextToText

    from redmark.models.vlm.local import LocalChat
    from tests.support import tiny_vlms

    config, processor = tiny_vlms.qwen("qwen3_vl", **QWEN3_VL_8B)
    with torch.device("cuda"):
        return LocalChat(AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).eval(), processor)


def endpoint(folder, count=800, lanes=16):
    make_images(folder / "images")
    with Workspace(folder / "workspace") as workspace, delayed_endpoint(0.4, '{"answer": true, "errors": []}'):
        load(workspace, write_records(folder / "items.jsonl", count))
        client = openai.OpenAI(api_key="no-key")

        def bare(index):
            url = data_url(Picture.from_file(folder / "images" / f"{index % 200}.png"), (1024, 1024))
            content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Does it match?"}]
            client.chat.completions.create(model="qwen3-vl", messages=[{"role": "user", "content": content}])

        with timed() as theirs, ThreadPoolExecutor(lanes) as pool:
            list(pool.map(bare, range(count)))
        models = ModelChoice.of(workspace, ModelHost(), "openai:qwen3-vl", VerifierOptions(concurrency=lanes))
        with timed() as ours:
            result = run_verifier(workspace, models, "r", Progress())
    assert result.passed == count
    report(
        "endpoint", per_second=count / ours.seconds, bare=count / theirs.seconds, ratio=theirs.seconds / ours.seconds
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {
            "cpu": lambda folder: local(load_verifier("HuggingFaceTB/SmolVLM-256M-Instruct").chat, folder, 32, 8),
            "gpu": lambda folder: local(random_qwen(), folder, 128, 16),
            "endpoint": endpoint,
        }[sys.argv[1]](Path(scratch))
