import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from redmark.models.errors import Stopped
from redmark.models.progress import Progress
from redmark.models.verdict import Verdict
from redmark.storage import runs
from redmark.storage.reservations import RESERVED_SECONDS
from redmark.studio.workflows import prefill
from redmark.studio.workflows.choice import ModelChoice
from redmark.studio.workflows.predicting import run_verifier
from tests.support import servers
from tests.support.data import fill, items, records
from tests.support.scripted import PASSES, ScriptedHost, ScriptedVerifier, completion

PASS = completion('{"answer": true, "errors": []}')
SPEC = ["--verifier", "openai:qwen3-vl"]


def prompt_of(body):
    return body["messages"][0]["content"][-1]["text"].split('"')[1]


def run(workspace, verifier, progress=None):
    return run_verifier(workspace, ModelChoice.of(workspace, ScriptedHost(verifier)), "r", progress or Progress())


def test_several_workers_share_a_run(any_workspace):
    fill(any_workspace, [{}] * 90)
    workers = [ScriptedVerifier(lambda *_: time.sleep(0.02) or PASSES) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda worker: run(any_workspace, worker), workers))
    assert sorted(query.prompt for worker in workers for query in worker.seen) == sorted(
        item.prompt for item in items(any_workspace).values()
    )
    assert all(result.predicted for result in results)
    assert any_workspace.status().runs == {"r": 90}


def test_a_killed_run_resumes_with_its_own_settings(workspace, redmark, mock_server, monkeypatch):
    fill(workspace, [{}] * 30)
    release = threading.Event()
    server = mock_server(lambda body: (len(server.requests) <= 10 or release.wait(30)) and PASS)
    command = [
        *servers.REDMARK,
        "verify",
        "--run",
        "r",
        *SPEC,
        "--convention",
        "pixels",
        "--concurrency",
        "2",
        "-w",
        workspace.folder,
    ]
    with subprocess.Popen(command, env=servers.environment()) as process:
        servers.wait_for(lambda: workspace.status().runs.get("r") == 10)
        process.kill()
    release.set()
    now = time.time
    monkeypatch.setattr(runs.time, "time", lambda: now() + RESERVED_SECONDS)  # the dead worker's claims have run out
    assert redmark("verify", "--run", "r", "--json").json["predicted"] == 20
    assert max(Counter(map(prompt_of, server.requests[:10] + server.requests[12:])).values()) == 1
    assert "in pixels" in server.requests[-1]["messages"][0]["content"][-1]["text"]
    assert "another convention" in redmark("verify", "--run", "r", "--convention", "yxyx-1000", code=1).err


def test_a_bad_item_fails_alone_and_is_tried_again(workspace, redmark, mock_server):
    fill(workspace, [{}, {}, {"image": "b.png"}])
    workspace.images.path(items(workspace)["i2"].image).unlink()
    server = mock_server(
        lambda body: (400, {"error": {"message": "too long"}}) if prompt_of(body) == "prompt 1" else PASS
    )
    assert redmark("verify", "--run", "r", *SPEC, "--json").json.items() >= {"pass": 1, "error": 2}.items()
    assert "too long" in records(workspace)["i1"].predictions[0].explanation
    server.respond = lambda body: PASS
    assert redmark("verify", "--run", "r", "--json").json.items() >= {"predicted": 2, "pass": 1}.items()


def test_a_cancel_from_elsewhere_stops_the_worker_and_keeps_its_work(workspace):
    fill(workspace, [{}] * 400)

    def slowly(query, progress):
        progress.check()
        if query.prompt == "prompt 5":
            runs.cancel_run(workspace, "r")
        time.sleep(0.03)
        return PASSES

    progress = Progress()
    with pytest.raises(Stopped):
        run(workspace, ScriptedVerifier(slowly), progress)
    done = workspace.status().runs["r"]
    assert 4 <= done < 400
    assert "of 400" in str(progress)
    assert "left" in str(progress)
    assert run(workspace, ScriptedVerifier(PASSES)).predicted == 400 - done


def test_the_wording_is_saved_with_the_run_and_the_key_with_nothing(
    workspace, redmark, mock_server, tmp_path, monkeypatch
):
    fill(workspace, [{}])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    server = mock_server(lambda body: (400, {"error": {"message": "sk-not-a-real-key cannot do that"}}))
    (tmp_path / "w.toml").write_text('task = "Passt das Bild zu $prompt?"')
    result = redmark("verify", "--run", "r", *SPEC, "--wording", "w.toml", code=1)
    redmark("export", "--format", "jsonl", "--out", "out")
    assert server.requests[0]["messages"][0]["content"][-1]["text"].startswith("Passt das Bild zu prompt 0?")
    assert "Passt das Bild" in (tmp_path / "out" / "manifest.json").read_text()
    assert "cannot do that" in result.err
    assert not any(b"sk-not" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "sk-not" not in result.err


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("./nowhere", "neither a folder nor a Hub id"),
        (".", "config.json is missing"),
        ("openai:qwen3-vl", "OPENAI_BASE_URL"),
        ("openai:gpt-4.1", "--convention"),
    ],
)
def test_a_model_that_will_not_load_gets_one_sentence(workspace, redmark, spec, cause):
    fill(workspace, [{}])
    error = redmark("verify", "--run", "r", "--verifier", spec, code=1).err
    assert cause in error.splitlines()[-1]
    assert workspace.status().runs == {}


def test_the_desk_gets_predictions_after_an_error_and_after_its_run_is_archived(workspace, monkeypatch):
    monkeypatch.setattr(prefill, "_RETRY_SECONDS", 0.1)
    fill(workspace, [{}])
    verifier = ScriptedVerifier(Verdict.failure("the server is down"), PASSES)
    background = prefill.Prefill(ScriptedHost(verifier))
    background.want(workspace, "import")
    servers.wait_for(lambda: items(workspace)["i0"].shown_run_pk)
    runs.archive_run(workspace, "desk:scripted", True)
    servers.wait_for(lambda: items(workspace)["i0"].shown_run_pk)
    background.close()
    assert len(verifier.seen) == 3
    assert workspace.status().runs == {"desk:scripted-2": 1}


def test_a_run_gives_up_on_a_server_that_always_fails_and_keeps_the_failures(workspace, redmark, mock_server):
    fill(workspace, [{}] * 200)
    server = mock_server(lambda body: (422, {"error": {"message": "no thanks"}}))
    ran = redmark("verify", "--run", "r", "--verifier", "openai:qwen3-vl", "--concurrency", 2, code=1)
    assert "32 failures in a row" in ran.err
    assert 32 <= workspace.status().runs["r"] < 50
    assert server.requests
