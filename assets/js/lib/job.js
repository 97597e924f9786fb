// A long job's progress, its Stop button and its result.

import { address, call, sleep } from "./api.js";
import { button, fill, h, reported } from "./dom.js";
import { claimIfParked } from "./gpu.js";

const RECONNECT_MS = 1500;

/** A job is known by its route. The team's jobs are for admins, and each person has jobs of their own. */
export const teamJob = (name) => `jobs/${name}`;
export const ownJob = (name) => `own-jobs/${name}`;

/** The job's state. It is null if the server shows no such job, and a lost connection is waited out. */
async function stateOf(route) {
  for (;;) {
    try {
      return await call(route);
    } catch (error) {
      if (error.status) return null;
    }
    await sleep(RECONNECT_MS);
  }
}

/** Reports the job's state until it ends, and returns the last one. */
export async function follow(route, onstate, everyMs = 300) {
  for (;;) {
    const job = await stateOf(route);
    claimIfParked(job);
    onstate(job);
    if (job === null || job.running === false) return job;
    await sleep(everyMs);
  }
}

/** Calls back whenever one of the page's Gradio controls starts this job. */
export function whenStarted(name, callback) {
  addEventListener("redmark:job", ({ detail }) => {
    if (detail === name) callback();
  });
}

export class JobView {
  #following = false;

  constructor(route) {
    this.route = route;
    this.meter = h("progress", { "aria-label": "Progress" });
    this.status = h("span", { class: "rm-grow" });
    const stop = reported(() => call(`${route}/stop`, {}));
    this.running = h("div", { class: "rm-row", hidden: true }, this.meter, this.status, button("Stop", null, stop));
    this.result = h("div");
    this.root = h("div", { class: "rm-job", role: "status" }, this.running, this.result);
  }

  show(job) {
    this.running.hidden = !job?.running;
    if (job?.fraction == null) this.meter.removeAttribute("value");
    else this.meter.value = job.fraction;
    fill(this.status, job?.status);
    const details = job?.details.length > 0 && h("pre", null, job.details.join("\n"));
    fill(this.result, this.#outcome(job), details);
  }

  #outcome(job) {
    if (!job || job.running) return null;
    if (!job.error && !job.summary) return null;
    const href = address(`${this.route}/file`);
    const link = job.file && h("a", { href, download: job.file }, `Download ${job.file}`);
    return h("p", { class: job.error ? "rm-problem" : "rm-note" }, job.error || job.summary, " ", link);
  }

  /** With `download`, its file is fetched as soon as it is ready. */
  async watch(download = false) {
    if (this.#following) return;
    this.#following = true;
    await follow(this.route, (job) => this.show(job));
    this.#following = false;
    if (download) this.result.querySelector("a")?.click();
  }
}

/** `onend` lets the tab refresh whatever the job has changed. */
export function mount(root, { name, download }, onend) {
  const view = new JobView(teamJob(name));
  fill(root, view.root);
  whenStarted(name, () => view.watch(download).then(onend));
  view.watch().then(onend);
}
