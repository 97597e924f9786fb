// A long job's progress, its Stop button and its result.

import { address, call, sleep } from "./api.js";
import { button, fill, h, reported } from "./dom.js";
import { claimIfParked } from "./gpu.js";

/** Reports the job's state until it ends. It carries on through a lost connection. */
export async function follow(name, onstate, everyMs = 300) {
  for (;;) {
    const job = await call(`jobs/${name}`).catch((error) => (error.status ? null : undefined));
    claimIfParked(job);
    if (job !== undefined) onstate(job);
    if (job === null || job?.running === false) return job;
    await sleep(job ? everyMs : 1500);
  }
}

export class JobView {
  #following = false;

  constructor(name) {
    this.name = name;
    this.meter = h("progress", { "aria-label": "Progress" });
    this.status = h("span", { class: "rm-grow" });
    this.running = h(
      "div",
      { class: "rm-row", hidden: true },
      this.meter,
      this.status,
      button(
        "Stop",
        null,
        reported(() => call(`jobs/${name}/stop`, {})),
      ),
    );
    this.result = h("div");
    this.root = h("div", { class: "rm-job", "data-job": name, role: "status" }, this.running, this.result);
  }

  show(job) {
    this.running.hidden = !job?.running;
    if (job?.fraction == null) this.meter.removeAttribute("value");
    else this.meter.value = job.fraction;
    fill(this.status, job?.status);
    const file =
      job?.file && h("a", { href: address(`jobs/${this.name}/file`), download: job.file }, `Download ${job.file}`);
    const outcome =
      job &&
      !job.running &&
      (job.error
        ? h("p", { class: "rm-problem" }, job.error)
        : job.summary && h("p", { class: "rm-note" }, job.summary, " ", file));
    fill(this.result, outcome, job?.details.length > 0 && h("pre", null, job.details.join("\n")));
  }

  /** With `download`, its file is fetched as soon as it is ready. */
  async watch(download = false) {
    if (this.#following) return;
    this.#following = true;
    await follow(this.name, (job) => this.show(job));
    this.#following = false;
    if (download) this.result.querySelector("a")?.click();
  }
}

/** `onend` lets the tab refresh whatever the job has changed. */
export function mount(root, { name, download }, onend) {
  const view = new JobView(name);
  fill(root, view.root);
  addEventListener("redmark:job", ({ detail }) => detail === name && view.watch(download).then(onend));
  view.watch().then(onend);
}
