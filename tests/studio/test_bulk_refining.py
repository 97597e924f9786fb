"""Refining many items, with people's annotations and with servers that fail."""

import base64
import json
import threading

import pytest

from redmark.models.errors import Stopped
from redmark.models.images import png_bytes
from redmark.models.progress import Progress
from redmark.models.refine.trace import LoopSettings
from redmark.studio.runtime.model_host import ModelHost
from redmark.studio.workflows.bulk_refining import refine_workspace
from tests.support import servers
from tests.support.data import box, fill, noise, predicted, said
from tests.support.loops import finish, new_loop, seeded_noise
from tests.support.scripted import PASSES, ScriptedGenerator, ScriptedHost, ScriptedVerifier, completion, fails

BOX = (20, 20, 90, 90)
FAILING = {"predictions": [predicted(False)]}
SERVED = ["--verifier", "openai:qwen3-vl", "--generator", "openai:painter", "--referee", "openai:gpt-4o"]


def test_peoples_boxes_are_repaired_and_their_passes_left_alone(workspace, tmp_path):
    only_a_person = {"annotations": [said(False, box(*BOX, label="extra"))], "predictions": [predicted(True)]}
    fill(workspace, [only_a_person, FAILING | {"annotations": [said(True)]}])
    generator = seeded_noise()
    host = ScriptedHost(ScriptedVerifier(PASSES), generator)
    report = refine_workspace(workspace, host, tmp_path, LoopSettings(rounds=2), Progress())
    trace = json.loads((tmp_path / "00001-i0/trace.json").read_text())
    assert trace["steps"][trace["best"]]["edits"][0]["errors"][0]["bbox"] == list(BOX)
    assert (report.n, report.rounds, report.unjudged) == (1, 1, 1)  # the verifier cannot see this error
    assert report.pass_rate_by_round == [0, 0, 0]

    host = ScriptedHost(ScriptedVerifier(fails(*BOX), PASSES), generator)
    assert refine_workspace(workspace, host, tmp_path, LoopSettings(), Progress(), run="base").unchanged == 1
    assert len(generator.jobs) == 1


class Services:
    """A verifier, a referee and a generator at one address. The first picture that goes with a prompt fails."""

    def __init__(self):
        self.broken = {}
        self.first_pictures = {}
        self.painted = 0

    def __call__(self, body):
        model = body.get("model", "painter")
        if model in self.broken:
            return self.broken[model]
        if model == "painter":
            self.painted += 1
            return {"created": 0, "data": [{"b64_json": base64.b64encode(png_bytes(noise((64, 64), 7))).decode()}]}
        picture, text = body["messages"][0]["content"]
        if self.first_pictures.setdefault(text["text"], picture) != picture:
            return completion('{"answer": true}')
        return completion(json.dumps({"answer": False, "errors": [{"bbox": [100, 100, 400, 400], "label": "extra"}]}))


@pytest.mark.parametrize(
    ("model", "reply", "cause"),
    [
        ("painter", (503, {"error": {"message": "overloaded"}}), "overloaded"),
        ("painter", (400, {"error": {"message": "bad size"}}), "bad size"),
        ("qwen3-vl", (500, {"error": {"message": "crashed"}}), "crashed"),
        ("qwen3-vl", completion('{"ans', "length"), "no answer"),
        ("gpt-4o", (500, {"error": {"message": "crashed"}}), "referee failed"),
    ],
)
def test_an_item_that_met_an_error_stays_to_do(workspace, redmark, mock_server, tmp_path, model, reply, cause):
    fill(workspace, [FAILING] * 7)
    services = Services()
    services.broken[model] = reply
    mock_server(services)
    failed = redmark("refine", "--out", "out", *SERVED, "--json", code=1)
    assert (failed.json["to_do"], failed.json["unchanged"], services.painted) == (7, 0, 0)
    assert cause in failed.err
    assert cause in (tmp_path / "out/report.html").read_text()

    services.broken.clear()
    resumed = redmark("refine", "--out", "out", *SERVED, "--json").json
    assert (resumed["to_do"], resumed["fixed"], services.painted) == (0, 7, 7)
    assert (resumed["rounds"], resumed["pass_rate_by_round"][:2]) == (7, [0, 1])


def test_a_hanging_endpoint_holds_up_nobody_and_gets_no_request_after_stop(mock_server, tmp_path):
    may_answer = threading.Event()
    server = mock_server(lambda body: may_answer.wait(30) and (500, {"error": {"message": "down"}}))
    host = ModelHost(generator="openai:painter")
    loop = new_loop(tmp_path, noise((200, 200)), ScriptedVerifier(fails(*BOX)), host.generator(Progress()))
    errors = []

    def run():
        try:
            finish(loop)
        except Stopped as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    servers.wait_for(lambda: server.requests)
    assert loop.models.host.submit(lambda: "free", Progress()).result(10) == "free"
    loop.progress.stopping = True
    thread.join(10)
    assert errors

    may_answer.set()
    servers.wait_for(lambda: not any(thread.name == "remote-model" for thread in threading.enumerate()))
    assert len(server.requests) == 1
    assert loop.trace.stage == "regenerate"


def test_bulk_refining_resumes_and_a_referee_finds_the_harm(workspace, tmp_path):
    fill(workspace, [{"predictions": [predicted(answer)]} for answer in (False, False, False, True)])
    first = {}

    def is_first(query):
        return first.setdefault(query.prompt, query.picture.key) == query.picture.key

    guide = ScriptedVerifier(
        lambda query, _: fails(50, 50, 150, 150) if is_first(query) or query.prompt == "prompt 2" else PASSES
    )
    referee = ScriptedVerifier(lambda query, _: PASSES if is_first(query) == (query.prompt == "prompt 1") else fails())
    progress = Progress()
    generator = ScriptedGenerator(
        lambda job, _: setattr(progress, "stopping", len(generator.jobs) == 1) or noise(job.crop.size, job.seed)
    )
    arguments = (workspace, ScriptedHost(guide, generator, referee=referee), tmp_path / "out", LoopSettings(rounds=2))
    with pytest.raises(Stopped):
        refine_workspace(*arguments, progress, referee="referee")
    report = refine_workspace(*arguments, Progress(), referee="referee")
    assert len(generator.jobs) == 4 + 1  # only the stage that the stop cut short is done again
    report = report.model_dump()
    assert report.items() >= {"n": 3, "fixed": 1, "harmed": 1, "unchanged": 1, "rounds": 4, "rounds_wasted": 2}.items()
    assert report["by_label"]["extra"]["n"] == 3
    assert report["pass_rate_by_round"] == pytest.approx([1 / 3] * 3)
    assert len(list((tmp_path / "out").glob("*/final.png"))) == 3
    assert "<polyline" in (tmp_path / "out" / "pass_rate.svg").read_text()
