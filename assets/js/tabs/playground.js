// One image's verdict, with the reply shown as the model writes it.

import { Prompt } from "../editor/prompt.js";
import { Sheet } from "../editor/sheet.js";
import { Stage } from "../editor/stage.js";
import { describeVerdict, verdictClass } from "../editor/verdicts.js";
import { fill, h } from "../lib/dom.js";
import { follow, JobView, ownJob, whenStarted } from "../lib/job.js";

const JOB = "playground";

function verdictNote(verdict) {
  const heading = h("b", null, `Verifier: ${describeVerdict(verdict)}`);
  return h("div", { class: `rm-prediction ${verdictClass(verdict)}` }, heading, h("p", null, verdict.explanation));
}

export function mount(root) {
  const view = new JobView(ownJob(JOB));
  const stage = new Stage("playground");
  stage.readOnly = true;
  const prompt = new Prompt(stage);
  const outcome = h("div");
  const reply = h("pre", { class: "rm-reply" });
  const result = h("div", { class: "rm-playground", hidden: true }, prompt.root, outcome, reply, stage.root);
  fill(root, view.root, result);

  function show(job) {
    view.show(job);
    result.hidden = !job?.data;
    if (!job?.data) return;
    const { verdict } = job.data;
    stage.sheet = new Sheet(verdict, { labels: [] });
    stage.show(job.data);
    stage.draw();
    prompt.show(job.data);
    prompt.draw(verdict);
    fill(outcome, verdict && verdictNote(verdict));
    fill(reply, verdict ? verdict.raw || verdict.reasoning : job.reply);
  }
  whenStarted(JOB, () => follow(view.route, show, 120));
}
