// A training job's live curves. When it ends, Inspect compares the model before and after.

import { goTo } from "../lib/api.js";
import { button, fill, h, isShown } from "../lib/dom.js";
import { follow, JobView, teamJob, whenStarted } from "../lib/job.js";

const JOB = "train";
const POLL_MS = 1000;

export function mount(root) {
  const view = new JobView(teamJob(JOB));
  const plots = h("div", { class: "rm-plots rm-large" });
  const ending = h("div");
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
    const runs = job?.data?.runs;
    fill(ending, runs && button("Compare before and after", null, () => compare(runs), { class: "rm-primary" }));
  }
  follow(view.route, show, POLL_MS); // one that was started before this page was opened
  whenStarted(JOB, async () => {
    const job = await follow(view.route, show, POLL_MS);
    const runs = job?.data?.runs;
    if (runs && isShown(root)) compare(runs);
  });
}
