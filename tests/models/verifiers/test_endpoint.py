import math
import subprocess
import sys
import time
from pathlib import Path

import pytest

from redmark.models.errors import ModelUnavailable
from redmark.models.pictures import Picture
from redmark.models.progress import Progress
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query
from redmark.models.verifiers.options import VerifierOptions
from tests.support import servers
from tests.support.data import noise
from tests.support.scripted import completion

QUERY = Query(Picture.of(noise((200, 100))), "a cat")
PASS = '{"answer": true, "errors": []}'


def ask(spec="openai:qwen3-vl", progress=None, **options):
    return load_verifier(spec, VerifierOptions(**options)).verify([QUERY], progress)[0]


def text_of(request):
    return request["messages"][0]["content"][-1]["text"]


def test_structured_output_and_logprobs_are_used(mock_server):
    rivals = [{"token": " true", "logprob": math.log(0.9)}, {"token": " false", "logprob": math.log(0.1)}]
    tokens = [{"token": '{"answer":'}, {"token": " true", "top_logprobs": rivals}, {"token": ', "errors": []}'}]
    server = mock_server(lambda body: completion(PASS, logprobs=tokens))
    verdict = ask()
    assert verdict.answer is True
    assert verdict.p_false == pytest.approx(0.1)
    assert server.requests[0]["response_format"]["type"] == "json_schema"
    assert server.requests[0]["logprobs"]


def test_a_failure_with_no_box_gets_a_grounding_request(mock_server):
    judged, grounded = '{"answer": false, "explanation": "A dog."}', '[{"box_2d": [0, 500, 500, 1000]}]'
    server = mock_server(lambda body: completion(grounded if "The answer is false" in text_of(body) else judged))
    verdict = ask("openai:gemini-2.5-pro")
    assert (verdict.answer, verdict.explanation, verdict.bboxes) == (False, "A dog.", [(100, 0, 200, 50)])
    assert len(server.requests) == 2
    assert judged in verdict.raw
    assert grounded in verdict.raw


@pytest.mark.slow
def test_it_retries_through_429s_5xx_cut_connections_and_time_outs(mock_server):
    script = [(429, {}), (503, {}), None, "slow", completion(PASS)]

    def respond(body):
        reply = script.pop(0)
        return time.sleep(1.5) if reply == "slow" else reply

    mock_server(respond)
    assert ask(timeout=1).answer is True
    assert not script


@pytest.mark.parametrize("named", [True, False])
def test_what_a_server_refuses_is_dropped_and_remembered(mock_server, named):
    def respond(body):
        refused = [name for name in ("logprobs", "response_format") if name in body]
        return (
            (400, {"error": {"message": f"{refused[0]} is not supported" if named else "bad request"}})
            if refused
            else completion(PASS)
        )

    server, verifier = mock_server(respond), load_verifier("openai:qwen3-vl")
    assert verifier.verify([QUERY])[0].answer is True
    server.requests.clear()
    assert verifier.verify([QUERY])[0].answer is True
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply", [completion(PASS, finish="length"), completion(None), {"choices": []}, "<html>", (500, {})]
)
def test_a_broken_reply_is_never_a_pass(mock_server, reply):
    mock_server(lambda body: reply)
    assert ask().answer is None


def test_a_stream_is_shown_as_it_comes_and_must_finish(mock_server):
    chunks = [{"choices": [{"delta": {"content": part}}]} for part in (PASS[:9], PASS[9:])]
    server, progress = mock_server(lambda body: chunks), Progress(streaming=True)
    assert ask(progress=progress).status == "truncated"
    assert progress.reply == PASS
    server.respond = lambda body: [*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}]
    assert ask(progress=progress).answer is True


def test_the_key_is_kept_out_of_everything(mock_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    server = mock_server(lambda body: (400, {"error": {"message": "sk-not-a-real-key is odd"}}))
    verifier = load_verifier("openai:qwen3-vl")
    [verdict] = verifier.verify([QUERY])
    assert "[key] is odd" in verdict.explanation
    assert "sk-not" not in f"{verdict} {verifier.settings}"
    server.respond = lambda body: (401, {"error": {"message": "sk-not-a-real-key is wrong"}})
    with pytest.raises(ModelUnavailable, match=r"refuses the key in OPENAI_API_KEY\.$"):
        verifier.verify([QUERY])


@pytest.mark.slow
def test_a_real_transformers_serve(monkeypatch, tmp_path):
    model, port = "HuggingFaceTB/SmolVLM-256M-Instruct", servers.free_port()
    # The same weights with image splitting off, which would otherwise take a minute here.
    chat = load_verifier(model).chat
    chat.model.save_pretrained(folder := tmp_path / "smolvlm")
    chat.processor.save_pretrained(folder)
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        str(folder),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            servers.wait_for(lambda: servers.answers(f"http://127.0.0.1:{port}/health"), 180)
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
            remote, streamed = (ask(f"openai:{folder}", Progress(streaming=on), max_tokens=16) for on in (False, True))
        finally:
            process.kill()
    assert remote.status != "failed", remote.explanation
    assert remote.raw.strip() == streamed.raw.strip() == ask(model, max_tokens=16).raw.strip() != ""
