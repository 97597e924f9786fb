// One image's verdict, with the reply shown as the model writes it.

import { describeVerdict, verdictClass } from "../editor/editor.js";
import { Sheet } from "../editor/sheet.js";
import { Stage } from "../editor/stage.js";
import { fill, h } from "../lib/dom.js";
import { follow, JobView } from "../lib/job.js";

const JOB = "my-playground";

export function mount(root) {
  const [view, stage] = [new JobView(JOB), Object.assign(new Stage("playground"), { readOnly: true })];
  const [outcome, reply] = [h("div"), h("pre", { class: "rm-reply" })];
  const result = h("div", { class: "rm-playground", hidden: true }, outcome, reply, stage.root);
  fill(root, view.root, result);

  function show(job) {
    view.show(job);
    result.hidden = !job?.data;
    if (!job?.data) return;
    const { verdict } = job.data;
    stage.sheet = new Sheet(verdict, { labels: {} });
    stage.show(job.data);
    stage.draw();
    fill(
      outcome,
      verdict &&
        h(
          "div",
          { class: `rm-prediction ${verdictClass(verdict)}` },
          h("b", null, `Verifier: ${describeVerdict(verdict)}`),
          h("p", null, verdict.explanation),
        ),
    );
    fill(reply, verdict ? verdict.raw || verdict.reasoning : job.reply);
  }
  addEventListener("redmark:job", ({ detail }) => detail === JOB && follow(JOB, show, 120));
}
