from playwright.sync_api import expect

from redmark.storage.rover import store
from redmark.studio.workflows import training
from tests.support import tiny_vlms
from tests.support.scripted import completion


def test_training_is_plotted_stopped_resumed_and_compared(workspace, serve, visit, tmp_path):
    model = tiny_vlms.save("qwen3_vl", tmp_path / "start", max_pixels=64 * 64)
    studio = serve()
    tab = visit(f"{studio.url}/#train")
    tab.button("Make synthetic data").click()
    tab.get_by_label("Items", exact=True).locator("visible=true").fill("30")
    tab.button("Make items").click()
    tab.says("Added 30 items")
    tab.locator("#train-model :is(input, textarea)").fill(model)
    tab.locator("#train-name :is(input, textarea)").fill("tuned")
    tab.get_by_label("Or steps").fill("30")
    tab.button("Start training").click()
    tab.get_by_role("img", name="Loss").wait_for(timeout=120_000)
    tab.says("models are unloaded")
    tab.button("Stop").click()
    tab.says("What was finished is kept", timeout=60_000)
    out = workspace.folder / "checkpoints" / "tuned"
    assert 0 < len(training.read_metrics(out)) < 30
    assert studio.host.status().activity == ""
    tab.button("Start training").click()
    tab.says("From tuned-before to tuned", timeout=180_000)
    assert len(training.read_metrics(out)) == 30


def test_a_person_rates_before_seeing_the_judge_and_sends_outputs_on(workspace, serve, visit, mock_server):
    mock_server(
        lambda body: completion(
            f'{{"score": {1 if "heavy block" in str(body) else 4}, "reason": "the judge <b>says</b> so"}}'
        )
    )
    tab, replies = visit(f"{serve().url}/#rover"), []
    tab.button("Add the example tasks").click()
    tab.says("Not judged")
    tab.on("response", lambda response: "/rover/" in response.url and replies.append(response.text()))
    tab.button("Add tasks, produce outputs").click()
    tab.get_by_role("textbox", name="Judge").fill("openai:any")
    tab.button("Judge this run").click()
    tab.says("has scored 25 of 25"), tab.says("Shown once you have rated")
    tab.locator(".rm-worklist li").first.click()
    expect(tab.locator(".rm-rover-case")).to_have_attribute("data-task", "common_sense_causal_1")
    assert "the judge" not in "".join(replies)
    tab.press(*"12455")
    expect(tab.get_by_text("the judge <b>says</b> so")).to_have_count(5)
    assert [
        ratings["local"] for case in store.read_cases(workspace, "examples") for ratings in case.rated.values()
    ].count(5) == 2

    tab.button("Scores and agreement").click()
    expect(tab.locator(".rm-rover-tables tr[data-slice]").first).to_contain_text("common_sense_causal_1VC15.0")
    tab.button("Send low scores").click()
    tab.says("1 outputs are in the Annotate queue")
    tab.button("Outputs").click()
    tab.button("To Refine").click()
    expect(tab.locator("#refine-editor .rm-references img")).to_have_count(1)
