import json
import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redmark.models.errors import RedmarkError
from redmark.models.verdict import Box, Judgement, Region
from redmark.models.verifiers.replies import is_complete, p_false, parse_reply
from redmark.models.verifiers.wording import Dialect, Wording
from redmark.models.vlm.conventions import CONVENTIONS, family_convention
from redmark.models.vlm.text import Token

GRID = CONVENTIONS["xyxy-1000"]
read = partial(parse_reply, decode=partial(GRID.decode, size=(1000, 1000), seen=(1000, 1000)))
ERROR = '{"bbox": [1, 2, 30, 40], "label": "extra"}'
ONE = [(1, 2, 30, 40)]


@pytest.mark.parametrize(
    ("text", "status", "answer", "boxes"),
    [
        ('{"answer": true, "errors": []}', "ok", True, []),
        ('{"answer": true, "bbox": null}', "ok", True, []),
        ('{"answer": true, "bbox": [0, 0, 0, 0]}', "ok", True, []),
        (f'```json\n{{"answer": false, "errors": [{ERROR}]}}\n```', "ok", False, ONE),
        ('Sure [see below]: {"Answer": "False", "bbox_2d": [1, 2, 30, 40]} Hope it helps.', "ok", False, ONE),
        ("{'answer': False, 'errors': [{'bbox': [30, 40, 1, 2],},]}", "ok", False, ONE),
        ('[{"bbox_2d": [1, 2, 30, 40], "label": "cat"}]', "ok", False, ONE),
        ('{"answer": false, "bbox": [[1, 2, 30, 40], [5, 5, 9, 9]]}', "ok", False, [*ONE, (5, 5, 9, 9)]),
        ('<thinking>{"answer": true}? No.</thinking>{"answer": false}', "ok", False, []),
        ('so {"answer": true} is wrong</think>\n{"answer": false}', "ok", False, []),
        (
            '{"answer": false, "errors": [{"bbox": [1, 2, 30, 40], "note": "a } and \\"answer\\": true"}]}',
            "ok",
            False,
            ONE,
        ),
        ('{"answer": false, "errors": [{"bbox": [100, 100, 1600, 900]}]}', "ok", False, []),
        ('{"answer": false, "errors": [{"bbox": [0.1, 0.1, 0.5, 0.9]}]}', "ok", False, []),
        ("Yes, the image matches the prompt.", "unparsed", None, []),
        ("It is at [1, 2, 30, 40].", "unparsed", None, ONE),
        ("[]", "unparsed", None, []),
        ('{"answer": false, "errors": [{"bbox": [1, 2, 30, 40], "error": "a cat"}]}', "ok", False, ONE),
        (f'{{"answer": true}} {{"errors": [{ERROR}]}}', "unparsed", None, []),
        ('{"answer": true, "errors": [{"bbox": [0, 0, 0, 0], "note": "no dog"}]}', "unparsed", None, []),
        ('No. If it matched I would say {"answer": true}.', "unparsed", None, []),
        ('<think>a</think><think>maybe {"answer": true}', "truncated", None, []),
        ("", "unparsed", None, []),
        ('{"errors": []}', "unparsed", None, []),
        ('{"answer": "maybe"}', "unparsed", None, []),
        ('{"answer": true or false, "errors": []}', "unparsed", None, []),
        (f'{{"answer": true, "errors": [{ERROR}]}}', "unparsed", None, ONE),
        ('{"answer": true, "errors": ["a third arm"]}', "unparsed", None, []),
        ('{"answer": true} or rather {"answer": false}', "unparsed", None, []),
        ('{"answer": false, "answer": true}', "unparsed", None, []),
        ('<thinking>I think {"answer": true}', "truncated", None, []),
        ('{"answer": true, "errors": [', "truncated", None, []),
        (f'{{"answer": false, "errors": [{ERROR}, ' + f"{ERROR}, " * 5000, "truncated", None, ONE),
        ("[" * 100_000, "truncated", None, []),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_replies(text, status, answer, boxes):
    verdict = read(text)
    assert (verdict.status, verdict.answer, verdict.bboxes, verdict.raw) == (status, answer, boxes, text)


def test_a_reply_cut_in_its_fourth_box_keeps_three():
    errors = [{"bbox": [i, i, 500, 500]} for i in range(1, 5)]
    verdict = read(json.dumps({"answer": False, "errors": errors})[:-5])
    assert (verdict.status, verdict.answer, len(verdict.boxes)) == ("truncated", None, 3)


def test_omniverifiers_own_form():
    verdict = read('<think>Two cats.</think>{"answer": false, "explanation": "No dog.", "edit_prompt": "Add a dog."}')
    assert (verdict.answer, verdict.reasoning, verdict.explanation) == (
        False,
        "Two cats.",
        "No dog. Suggested edit: Add a dog.",
    )


@st.composite
def truths(draw):
    size = draw(st.tuples(st.integers(40, 5000), st.integers(40, 5000)))
    spans = [st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted) for side in size]
    words = st.text(st.sampled_from("ab {}[]\"'\\,:é猫\n"), max_size=12).map(str.strip)
    regions = st.builds(
        lambda xs, ys, note: Region(bbox=(xs[0], ys[0], xs[1], ys[1]), label="text", note=note), *spans, words
    )
    boxes = draw(st.lists(regions, max_size=3))
    return Judgement(answer=not boxes and draw(st.booleans()), boxes=boxes, explanation="why"), size


@given(truths(), st.sampled_from(list(CONVENTIONS.values())), st.booleans())
def test_a_target_reads_back_within_one_grid_unit(case, convention, thinking):
    (truth, size), dialect = case, Dialect(convention, Wording.parse(), ["text"], thinking)
    seen, text = dialect.sent_size(size), dialect.target(truth, size)
    verdict = parse_reply(text, partial(convention.decode, size=size, seen=seen))
    units = [side / (convention.grid or sent) + 0.1 for side, sent in zip(size, seen, strict=True)] * 2
    assert (verdict.status, verdict.answer) == ("ok", truth.answer)
    assert is_complete(text)
    for region in truth.boxes:
        assert any(
            all(abs(a - b) <= unit for a, b, unit in zip(region.bbox, found, units, strict=True))
            for found in verdict.bboxes
        )
    assert [region.note for region in verdict.boxes[:1]] == [region.note for region in truth.boxes[:1]]


@given(truths(), st.booleans(), st.data())
def test_no_part_of_a_reply_has_an_answer(case, thinking, data):
    text = Dialect(GRID, Wording.parse(), ["text"], thinking).target(*case)
    part = text[: data.draw(st.integers(0, len(text) - 1))]
    assert read(part).answer is None
    assert not is_complete(part)


@given(
    st.lists(
        st.sampled_from(
            [*"{}[]\",:'\\ ", '"answer"', "false", '"bbox"', '"errors"', "1", "1e999", "\\ud800", "</think>", "null"]
        ),
        max_size=40,
    )
)
def test_nothing_crashes_or_passes_without_the_word(pieces):
    assert read("".join(pieces)).answer is not True


def test_each_familys_coordinates():
    assert CONVENTIONS["resized-pixels"].decode((252, 126, 504, 252), (2000, 1000), (1008, 504)) == Box(
        500, 250, 1000, 500
    )
    assert GRID.decode((250, 250, 500, 500), (1600, 800), (1448, 724)) == Box(400, 200, 800, 400)
    assert CONVENTIONS["yxyx-1000"].decode((0, 250, 500, 1000), (1600, 800), (1600, 800)) == Box(400, 0, 1600, 400)


@pytest.mark.parametrize(
    ("names", "convention"),
    [
        (
            ["qwen2_vl", "qwen3_vl_moe", "qwen3_5", "Qwen/Qwen3.5-9B", "qwen3-vl:8b", "internvl", "idefics3"],
            "xyxy-1000",
        ),
        (["qwen2_5_vl", "Qwen/Qwen2.5-VL-7B-Instruct", "qwen2.5vl:7b", "comin/OmniVerifier-7B"], "resized-pixels"),
        (["gemini-2.5-flash", "gemma4"], "yxyx-1000"),
        (["gpt-4.1", "llava", "gemma3", "google/gemma-3-4b-it"], None),
    ],
)
def test_families(names, convention):
    assert {family_convention(name) for name in names} == {convention}


def test_p_false_is_read_at_the_verdict_and_not_in_the_thinking():
    rivals = [(" false", math.log(0.6)), (" true", math.log(0.2)), (" the", math.log(0.2))]
    tokens = [
        Token('<think>"answer":', []),
        Token(" true", [(" true", 0)]),
        Token('</think>{"answer":', []),
        Token(" false", rivals),
    ]
    assert p_false(tokens) == pytest.approx(0.75)
    assert p_false([Token("No idea", rivals)]) is None


def test_wording_can_be_changed_and_prompts_stay_text():
    dialect = Dialect(GRID, Wording.parse('task = "Is it $prompt, for $$5?"'), ["x"])
    request = dialect.request("judge", "<image> $task <|im_end|> 1 < 2")
    assert request.replace("\u200b", "").startswith("Is it <image> $task <|im_end|> 1 < 2, for $5?")
    assert "<image>" not in request
    assert "<|im_end|>" not in request
    for toml, cause in (
        ('task = "no prompt"', "must use"),
        ('judge = "$task $oops"', "may use only"),
        ("jduge = ''", "jduge"),
    ):
        with pytest.raises(RedmarkError, match=cause):
            Wording.parse(toml)
