import sys

import pytest
from gradio_client import Client, handle_file
from playwright.sync_api import expect

from redmark.assets import ASSETS
from tests.support import tiny_pipelines, tiny_vlms, zero_gpu
from tests.support.servers import StudioProcess


@pytest.fixture
def space(redmark, tmp_path):
    redmark("space", "--out", "space")
    with zero_gpu.Scheduler(ada=3, api=3) as scheduler:
        studio = StudioProcess(
            "unused",
            cwd=tmp_path / "space",
            PYTHONPATH="",
            SPACE_ID="ours/redmark",
            SPACES_ZERO_GPU="true",
            SPACES_ZERO_DEVICE_API_URL=scheduler.url,
            ZEROGPU_OFFLOAD_DIR=str(tmp_path / "packed"),
            ZEROGPU_MMAP_AUTOPRUNE_PATTERN=str(tmp_path / "nothing"),
            REDMARK_VERIFIER=tiny_vlms.save("qwen3_vl", tmp_path / "big-verifier", max_pixels=128 * 128),
            REDMARK_GENERATOR=tiny_pipelines.save("klein", tmp_path / "big-generator"),
        )
        studio.command, studio.env["GRADIO_SERVER_PORT"] = [sys.executable, zero_gpu.__file__], str(studio.port)
        with studio:
            yield studio, scheduler
        scheduler.shutdown()


def test_calls_are_charged_to_their_visitor_and_the_cpu_takes_over(space, visit):
    studio, scheduler = space
    tab, other = visit(studio.url, editor="#refine-editor"), visit(studio.url)
    # As on a Space, only a request that joins Gradio's queue carries the visitor's token.
    tab.route("**/queue/join*", lambda route: route.continue_(headers=route.request.headers | {"x-ip-token": "ada"}))
    tab.open_tab("Refine")
    tab.locator(".rm-tile[data-item=no-spoon]").click()
    tab.locator("#refine-run").click()
    tab.says("The verifier gave no answer", 60_000)  # random weights
    assert scheduler.started
    assert scheduler.granted == {"ada": 1}
    assert studio.process.pid not in scheduler.workers

    tab.drag((325, 65), (425, 328))
    tab.locator("#refine-run").click()
    expect(tab.locator(".rm-film li")).to_have_count(2, timeout=60_000)
    expect(tab.locator(".rm-refine")).to_have_attribute("data-running", "false", timeout=60_000)
    assert scheduler.granted == {"ada": 3}

    tab.button("← Loops").click()
    tab.locator(".rm-tile[data-item=no-spoon]").click()
    tab.locator("#refine-run").click()
    tab.says("ZeroGPU quota exceeded: the CPU models have taken over.")
    tab.says("The verifier passes this image", 300_000)
    expect(tab.locator(".rm-models")).to_contain_text("retouch")
    expect(other.locator(".rm-models")).to_contain_text("big-generator")
    expect(other.locator(".rm-notice")).to_have_count(0)

    client = Client(studio.url, auth=("", ""), headers={"x-ip-token": "api"}, verbose=False)
    _, trace = client.predict(image=None, prompt="a cup", rounds=0, api_name="/refine")
    assert trace["steps"][0]["generator"].endswith("big-generator")
    assert trace["steps"][0]["verdict"]["raw"]
    asked = {"image": handle_file(ASSETS / "examples" / "coffee.jpg"), "prompt": "a cup", "api_name": "/verify"}
    assert [client.predict(**asked)["answer"] for _ in range(2)] == [None, True]
