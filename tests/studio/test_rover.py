import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from redmark.models.images import png_bytes
from redmark.models.progress import Progress
from redmark.models.rover.judging import read_grade
from redmark.models.rover.summary import agreement
from redmark.models.rover.tasks import final_answer
from redmark.storage import backups
from redmark.storage.rover import store
from redmark.studio.workflows.rover import running
from tests.support import tiny_pipelines, tiny_vlms
from tests.support.data import Annotator, noise, read_lines
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedHost, ScriptedVerifier, completion, fails

JUDGE = ["--judge", "openai:any"]


def picture(seed):
    return {"bytes": png_bytes(noise((64, 64), seed)), "path": None}


@pytest.fixture
def tasks(redmark, tmp_path):
    """In the shape of the Hub's two configs."""
    ig = [
        {
            "id": f"{name}_1",
            "dimension": dimension,
            "reasoning_type": name.rpartition("_")[2],
            "prompt": f"do {name}",
            "target_description": "THE TARGET",
        }
        | {"keywords": "wax", "image": picture(dimension), "target_image": picture(9) if dimension else None}
        for name, dimension in (("science_temporal", 0), ("common_sense_causal", 2))
    ]
    tg = [
        {
            "id": "t1",
            "problem_type": "jigsaw",
            "prompt": "Which?",
            "image": picture(4),
            "image2": picture(5),
            "reasoning_image": picture(6),
            "answer": "B",
        }
    ]
    for name, rows in (("ROVER-IG", ig), ("ROVER-TG", tg)):
        (tmp_path / "hub" / name).mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "hub" / name / "train.parquet")
    assert (
        redmark("rover", "import", "hub", "--json").json["added"]
        == 3
        == redmark("rover", "import", "hub", "--json").json["known"]
    )


def parts(request):
    *images, text = request["messages"][0]["content"]
    return len(images), text["text"]


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ('{"score": 4, "reason": "a \\"score\\": 1 here"}', 4),
        ('```json\n{"reason": "ok", "score": "5"}\n```', 5),
        ("Score: 3/5. Fine.", 3),
        ('<think>"score": 1</think>{"score": 2}', 2),
        *(
            (text, None)
            for text in (
                '{"score": 0}',
                '{"score": 10}',
                '{"score": 3.5}',
                "Score: 4/10",
                "score: 1 to 5",
                "Great!",
                '{"score": 2} {"score": 5}',
                '<think>"score": 4',
            )
        ),
    ],
)
def test_a_reply_out_of_range_is_missing(reply, score):
    assert read_grade("IQ", reply).score == score


def test_final_answers():
    assert [final_answer(text) for text in ("Hm.\n**Answer:** -4", "so\nB", "<answer>left</answer> ok")] == [
        "-4",
        "B",
        "left",
    ]


def test_the_authors_file_with_its_zeros_for_errors(redmark, tmp_path):
    def write(name, *results):
        keys = ("science_temporal_1", "common_sense_causal_1", "logic_math_2")
        (tmp_path / name).write_text(
            "".join(
                json.dumps({"key": key, "result": result}) + "\n" for key, result in zip(keys, results, strict=True)
            )
        )

    write(
        "a.jsonl",
        {"reasoning_visual_score": 5, "image_quality_score": 3},
        {"reasoning_visual_score": 2, "image_quality_score": 0},
        {"reasoning_visual_score": None, "reasoning_process_score": 1},
    )
    write(
        "b.jsonl",
        {"reasoning_visual_score": 3},
        {"reasoning_visual_score": 3},
        {"reasoning_visual_score": 3, "reasoning_process_score": 5},
    )
    report = redmark("rover", "report", "a.jsonl", "--against", "b.jsonl", "--json").json
    assert report["overall"] == {"RP": 0, "RV": 62.5, "RA": None, "VC": None, "IQ": 50, "AVG": 43.75}
    assert report["missing"]["IQ"] == 2
    assert list(report["dimensions"]) == ["common_sense", "logic", "science"]
    assert report["reasoning_types"]["mathematical"]["AVG"] == 0
    assert list(report["reasoning_gain"]) == ["RV", "VC", "IQ"]
    assert report["reasoning_gain"]["RV"].items() >= {"n": 2, "gain": 12.5, "helped": 1, "hurt": 1}.items()
    assert "62.5" in redmark("rover", "report", "a.jsonl", "--against", "b.jsonl").out
    assert not (tmp_path / "workspace").exists()


def test_imported_outputs_are_judged_resumably_and_sent_on(tasks, workspace, redmark, mock_server, tmp_path):
    (folder := tmp_path / "bagel").mkdir()
    noise((64, 64), 0).save(folder / "gen_science_temporal_1.png")
    for name in ("common_sense_causal_1", "t1", "stranger"):
        noise(seed=20).save(folder / f"gen_{name}.png")
    (folder / "gen_science_temporal_1.txt").write_text("MY REASONING")
    (folder / "gen_t1.txt").write_text("Answer: the second")
    assert "gen_stranger.png: no task" in redmark("rover", "import", "bagel", code=1).err

    server = mock_server(
        lambda body: completion('{"score": 9}' if "craft alone" in parts(body)[1] else '{"score": 1, "reason": "poor"}')
    )
    assert (
        redmark("rover", "judge", "--run", "bagel", *JUDGE, "--concurrency", 1, "--json").json.items()
        >= {"requests": 11, "scored": 11, "missing": 2}.items()
    )
    seen = [(count, "MY REASONING" in text, "THE TARGET" in text) for count, text in map(parts, server.requests)]
    assert seen[:5] == [
        (1, True, True),
        (2, False, True),
        (2, True, False),
        (2, False, False),
        (1, False, False),
    ]  # RP, RV, RA, VC, IQ
    assert [count for count, _, _ in seen[5:]] == [3, 2, 1, 4, 3, 0]
    assert "time that passes" in parts(server.requests[0])[1]

    server.respond = lambda body: completion('{"score": 5, "reason": "fine"}')
    assert (
        redmark("rover", "judge", "--run", "bagel", *JUDGE, "--out", "m.jsonl", "--json").json.items()
        >= {"requests": 2, "missing": 0}.items()
    )
    from_file, stored = (
        redmark("rover", "report", *source, "--json").json for source in (["m.jsonl"], ["--run", "bagel"])
    )
    assert from_file.items() <= stored.items()
    assert stored["overall"]["AVG"] == 20
    assert stored["text"]["dimensions"]["visual_perception"]["ACC"] == 0
    changed = [row["result"].get("changed_pixels") for row in read_lines(tmp_path / "m.jsonl")]
    assert changed[0] == 0
    assert changed[1] > 0.9

    assert len(redmark("rover", "send", "--run", "bagel", "--json").json["items"]) == 3
    card = Annotator(workspace, "ann").card
    assert (card["prompt"], len(card["references"])) == ("do science_temporal", 1)
    assert backups.back_up(workspace, tmp_path / "copy", Progress()).images == 8


def test_every_mode(tasks, workspace, mock_server):
    server = mock_server(lambda body: completion("Think.\nResult: a short candle\nAnswer: B"))
    generator = ScriptedGenerator(lambda job, _: noise(job.crop.size, len(job.errors) + 50))
    host = ScriptedHost(ScriptedVerifier(fails(5, 5, 30, 30), PASSES), generator)
    outputs = {}
    for mode in ("direct", "reason", "repair", "text", "visual"):
        assert running.produce(workspace, host, mode, mode, "openai:any", Progress(), limit=1).produced == 1
        outputs[mode] = store.read_cases(workspace, mode)[0].output
    assert [(bool(one.image), bool(one.reasoning), one.answer) for one in outputs.values()] == [
        (True, False, ""),
        (True, True, ""),
        (True, True, ""),
        (False, True, "B"),
        (True, True, "B"),
    ]
    assert outputs["repair"].image != outputs["reason"].image
    assert generator.jobs[0].text == "do science_temporal"
    assert "a short candle" in generator.jobs[1].text
    assert parts(server.requests[-1])[0] == 3
    assert "THE TARGET" not in json.dumps(server.requests) + str([job.text for job in generator.jobs])
    assert running.produce(workspace, host, "direct", "direct", None, Progress()).produced == 1


@pytest.mark.slow
def test_the_whole_path_on_local_models(tasks, workspace, redmark, tmp_path):
    vlm, generator = tiny_vlms.save("qwen3_vl", tmp_path / "vlm"), tiny_pipelines.save("sd", tmp_path / "sd-turbo")
    assert "cannot edit a whole image" in redmark("rover", "run", "--run", "x", "--generator", "retouch", code=1).err
    for mode in ("text", "visual"):
        redmark(
            "rover",
            "run",
            "--run",
            mode,
            "--mode",
            mode,
            "--model",
            vlm,
            "--generator",
            generator,
            "--max-tokens",
            6,
            "--out",
            mode,
        )
        assert redmark("rover", "judge", "--run", mode, "--judge", vlm, "--json").json["missing"] == (
            1 if mode == "text" else 3
        )
    assert sorted(path.name for path in Path("visual").iterdir()) == ["gen_t1.png", "gen_t1.txt"]
    assert all(
        "no score in range" in grade.reason for grade in store.read_cases(workspace, "visual")[0].judged.values()
    )
    assert (
        redmark("rover", "report", "--run", "visual", "--against", "text", "--json").json["image_gain"]["jigsaw"]["n"]
        == 0
    )


def test_agreement_against_scipy():
    judge, person = [1, 2, 2, 5, 4], [2, 1, 3, 5, 5]
    expected = {
        "n": 5,
        "pearson": stats.pearsonr(judge, person)[0],
        "spearman": stats.spearmanr(judge, person)[0],
        "mae": 0.8,
    }
    assert agreement(list(zip(judge, person, strict=True))).model_dump() == pytest.approx(expected)
    assert agreement([(3, 1), (3, 5)]).model_dump() == {"n": 2, "pearson": None, "spearman": None, "mae": 2}
