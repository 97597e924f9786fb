// A training job's live curves. When it ends, Inspect compares the model before and after.

import { goTo } from "../lib/api.js";
import { button, fill, h, isShown } from "../lib/dom.js";
import { follow, JobView } from "../lib/job.js";

export function mount(root) {
  const view = new JobView("train");
  const [plots, ending] = [h("div", { class: "rm-plots rm-large" }), h("div")];
  const hint = h(
    "p",
    { class: "rm-note" },
    "The loss and the rewards are plotted here as it trains. With no annotations yet, make some data first.",
  );
  fill(root, view.root, ending, plots, hint);
  const compare = ([against, run]) => goTo("inspect", { run, against });

  function show(job) {
    view.show(job);
    hint.hidden = Boolean(job);
    plots.innerHTML = job?.data?.html ?? ""; // the server's template has escaped every value
    fill(
      ending,
      job?.data?.runs &&
        button("Compare before and after", null, () => compare(job.data.runs), { class: "rm-primary" }),
    );
  }
  follow("train", show, 1000);
  addEventListener("redmark:job", async ({ detail }) => {
    const runs = detail === "train" && (await follow("train", show, 1000))?.data?.runs;
    if (runs && isShown(root)) compare(runs);
  });
}
