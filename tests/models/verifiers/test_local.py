import itertools
import json
from pathlib import Path

import pytest
import torch
from PIL import Image

from redmark.models.errors import RedmarkError, Stopped
from redmark.models.hardware import GENERATOR_OFFLOADED_GIB, VERIFIER_GIB, WORKING_GIB, pair_for
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm.chat import Message, Reply, Sampling
from tests.support import tiny_vlms
from tests.support.data import noise
from tests.support.scripted import PASSES, ScriptedVerifier

pytestmark = pytest.mark.slow

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
PICTURES = [Picture.of(noise(size, seed)) for seed, size in enumerate([(112, 84), (64, 128), (96, 96)])]


def message(text, *indexes):
    return Message([(PICTURES[i], PICTURES[i].size) for i in indexes], text)


def stock_reply(chat, one, tokens):
    """What transformers' own `generate` says."""
    content = [
        *({"type": "image", "image": picture.load()} for picture, _ in one.pictures),
        {"type": "text", "text": one.text},
    ]
    inputs = chat.processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    written = chat.model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[
        0, inputs["input_ids"].shape[1] :
    ].tolist()
    return chat.tokenizer.decode([token for token in written if token not in chat.stop_ids])


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "llava"])
def test_a_batch_says_what_generate_says_of_each_alone(tmp_path, family):
    chat = load_verifier(tiny_vlms.save(family, tmp_path), VerifierOptions(convention="xyxy-1000")).chat
    messages = [
        message("short", 0),
        message("a much longer request than the others", 1),
        message("two", 2, 0),
        message("again", 0),
    ]
    expected = [stock_reply(chat, one, 80) for one in messages]
    assert len(set(expected)) == 4
    assert [reply.text for reply in chat.complete(messages, Sampling(80), Progress())] == expected

    # Rows that leave the batch early change nothing for those that stay.
    calls = itertools.count()  # one a row and token: the first row's second token, and the third row's third
    early = Sampling(80, ending=lambda _: "finished" if next(calls) in (4, 9) else None)
    replies = chat.complete(messages, early, Progress())
    assert len(replies[0].text) < len(expected[0])
    assert [replies[i].text for i in (1, 3)] == [expected[i] for i in (1, 3)]


def test_the_vision_tower_sees_each_picture_once(tmp_path):
    verifier = load_verifier(tiny_vlms.save("qwen3_vl", tmp_path), VerifierOptions(max_tokens=2))
    passes = []
    verifier.chat.model.model.visual.register_forward_hook(lambda *_: passes.append(1))
    verifier.verify(
        [Query(PICTURES[0], "a"), Query(PICTURES[0], "b"), Query(PICTURES[1], "c", references=(PICTURES[0],))]
    )
    verifier.verify([Query(PICTURES[1], "d")])
    assert len(passes) == 2


def test_qwen25_boxes_follow_the_processors_own_resize(tmp_path, monkeypatch):
    verifier = load_verifier(
        tiny_vlms.save("qwen2_5_vl", tmp_path, max_pixels=1008 * 504), VerifierOptions(max_tokens=1)
    )
    complete, said = verifier.chat.complete, '{"answer": false, "bbox": [252, 126, 504, 252]}'
    monkeypatch.setattr(
        verifier.chat, "complete", lambda *call: [Reply(said, False, reply.seen) for reply in complete(*call)]
    )
    [verdict] = verifier.verify([Query(Picture.of(Image.new("RGB", (2000, 1000))), "x")])
    [reply] = complete(
        [Message([(Picture.of(Image.new("RGB", (2000, 1000))), verifier.dialect.sent_size((2000, 1000)))], "x")],
        Sampling(1),
        Progress(),
    )
    assert reply.seen[0] * reply.seen[1] <= 1008 * 504
    assert reply.seen[0] % 28 == reply.seen[1] % 28 == 0
    assert verdict.bboxes[0] == pytest.approx(
        [
            252 * 2000 / reply.seen[0],
            126 * 1000 / reply.seen[1],
            504 * 2000 / reply.seen[0],
            252 * 1000 / reply.seen[1],
        ],
        abs=0.1,
    )


def test_an_unknown_family_is_refused_unless_told_or_trained(tmp_path):
    folder = tiny_vlms.save("llava", tmp_path)
    with pytest.raises(RedmarkError, match="give --convention"):
        load_verifier(folder)
    Path(folder, "redmark.json").write_text(
        json.dumps({"convention": "yxyx-1000", "thinking": True, "training_images": ["a.png"]})
    )
    verifier = load_verifier(folder)
    assert (verifier.settings["convention"], verifier.settings["thinking"], verifier.trained_on) == (
        "yxyx-1000",
        True,
        ["a.png"],
    )
    assert load_verifier(folder, VerifierOptions(convention="pixels")).settings["convention"] == "pixels"


def test_a_lora_adapter_changes_the_reply(tmp_path):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForImageTextToText

    base = tiny_vlms.save("qwen3_vl", tmp_path / "base")
    adapted = get_peft_model(
        AutoModelForImageTextToText.from_pretrained(base),
        LoraConfig(target_modules=["v_proj"], init_lora_weights=False, lora_alpha=64),
    )
    adapted.save_pretrained(tmp_path / "adapter")
    plain, tuned = (load_verifier(str(spec), VerifierOptions(max_tokens=12)) for spec in (base, tmp_path / "adapter"))
    assert tuned.settings["convention"] == "xyxy-1000"
    assert tuned.verify([Query(PICTURES[0], "x")])[0].raw != plain.verify([Query(PICTURES[0], "x")])[0].raw


def test_a_bad_item_fails_alone_and_a_stop_interrupts_decoding(tmp_path):
    verifier = load_verifier(tiny_vlms.save("qwen2_vl", tmp_path), VerifierOptions(max_tokens=3))
    sliver = Picture.of(Image.new("RGB", (3000, 2)))
    verdicts = verifier.verify([Query(PICTURES[0], "x"), Query(sliver, "x"), Query(PICTURES[1], "<|image_pad|>")])
    assert [verdict.status == "failed" for verdict in verdicts] == [False, True, False]
    assert "aspect ratio" in verdicts[1].explanation
    progress = Progress()
    with pytest.raises(Stopped):
        verifier.chat.complete(
            [message("x", 0)], Sampling(50, ending=lambda _: setattr(progress, "stopping", True)), progress
        )


def test_running_out_of_memory_shrinks_the_batch():
    class Cramped(ScriptedVerifier):
        batch_size = 8

        def judge(self, queries, progress):
            if len(queries) > 2 or queries[0].prompt == "huge":
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
            return super().judge(queries, progress)

    verifier = Cramped(PASSES)
    assert verifier.verify([Query(PICTURES[0], "x")] * 8) == [PASSES] * 8
    assert verifier.batch_size == 2
    assert "--max-pixels" in verifier.verify([Query(PICTURES[0], "huge")])[0].explanation


def test_the_real_smolvlm_agrees_with_itself_and_gives_a_confidence():
    verifier = load_verifier(SMOLVLM, VerifierOptions(max_tokens=12, verdict_first=True))
    messages = [message("Describe it.", 0), message("What colours can you see in this picture?", 0)]
    replies = verifier.chat.complete(messages, Sampling(12), Progress())
    assert [reply.text for reply in replies] == [stock_reply(verifier.chat, one, 12) for one in messages]

    queries = [Query(PICTURES[0], "static noise"), Query(PICTURES[0], "three giraffes on a beach at night")]
    together, alone = verifier.verify(queries), [verifier.verify([query])[0] for query in queries]
    assert [verdict.raw for verdict in together] == [verdict.raw for verdict in alone]
    assert [verdict.p_false for verdict in together] == pytest.approx([verdict.p_false for verdict in alone], abs=1e-3)
    assert all(verdict.answer is None or verdict.answer == (verdict.p_false < 0.5) for verdict in together)


@pytest.mark.parametrize(("gib", "size"), [(23.6, "4B"), (31.8, "8B"), (79, "8B")])
def test_the_default_pair_fits_the_card(gib, size):
    verifier = pair_for(gib).verifier
    assert size in verifier
    assert VERIFIER_GIB[verifier] + GENERATOR_OFFLOADED_GIB + WORKING_GIB <= gib
    assert pair_for(0) == ("checklist", "retouch")


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "llava"])
def test_questions_that_share_a_picture_get_the_answers_of_each_alone(tmp_path, family):
    chat = load_verifier(tiny_vlms.save(family, tmp_path), VerifierOptions(convention="xyxy-1000")).chat
    pictures = message("", 0).pictures
    questions = ["Red?", "How many cats are on the sofa?"]
    shared = chat.first_words(pictures, questions, ["1", "2"], Progress())
    for question, weights in zip(questions, shared, strict=True):
        inputs = chat._inputs_for(chat._templated(question, 1, thinking=False), pictures)
        logits = chat.model(**inputs).logits[0, -1]
        alone = {word: logits[chat._spellings(word)].logsumexp(0).item() for word in ("1", "2")}
        assert weights == pytest.approx(alone, abs=1e-3)
