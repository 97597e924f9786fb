// The ROVER tab: each output beside its task and the judge's reasons, worst first, and a person's own ratings.

import { call, goTo } from "../lib/api.js";
import { button, fill, h, markRow, reported, select, setOptions, toast, whenShown } from "../lib/dom.js";
import { JobView, teamJob, whenStarted } from "../lib/job.js";
import { listen } from "../lib/keys.js";
import { casePictures, caseTexts, metricTable } from "./rover/case.js";

const MODES = [
  ["rate", "Rate first, then see the judge"],
  ["read", "Only read the judge"],
];

class Rover {
  #runs = {}; // each run's name, with the names of its judges
  #cases = [];
  #case = null; // the output on display, with its task and metrics
  #wanted = null; // the output asked for last, so that a late reply about another is ignored
  #metric = 0; // the index of the one that the digit keys rate
  #ratings = Promise.resolve(); // a chain, so that they are sent in order however fast they are typed

  constructor(root, me) {
    const isAdmin = me.role === "admin";
    this.body = this.#buildBody();
    this.empty = this.#buildEmpty(isAdmin);
    const job = new JobView(teamJob("rover"));
    fill(root, job.root, this.body, this.empty);
    whenStarted("rover", () => job.watch().then(() => this.#enter()));
    if (isAdmin) job.watch();
    whenShown(root, () => this.#enter());
    this.#showView("outputs");
  }

  #buildBody() {
    const reload = () => this.#loadRun();
    this.run = select("Run", [], reload);
    this.judge = select("Judge", [], reload);
    this.against = select("Baseline", [], reload);
    this.mode = select("Mode", MODES, () => this.#open(this.#wanted));
    this.viewButtons = {
      outputs: button("Outputs", null, () => this.#showView("outputs")),
      tables: button("Scores and agreement", null, () => this.#showView("tables")),
    };
    this.list = h("ul", { class: "rm-worklist" });
    this.detail = h("div", { class: "rm-rover-case" });
    this.outputs = h("div", { class: "rm-review" }, this.list, this.detail);
    const openDisagreement = ({ target }) => {
      const row = target.closest("[data-slice]");
      if (row) this.#showView("outputs").then(() => this.#open(JSON.parse(row.dataset.slice).output));
    };
    this.tables = h("div", { class: "rm-scores rm-rover-tables", hidden: true, onclick: openDisagreement });
    const send = reported(async () => {
      const items = await call("rover/send", this.#scope);
      toast(`${items.length} outputs are in the Annotate queue.`);
    });
    const showHelp = listen(this.outputs, [
      { keys: [..."12345"], label: "1…5", help: "Rate the marked metric", run: (digit) => this.#rate(Number(digit)) },
      {
        keys: ["ArrowDown", "ArrowUp"],
        label: "↑ ↓",
        help: "Mark another metric",
        run: (key) => this.#mark(this.#metric + (key === "ArrowDown" ? 1 : -1)),
      },
      {
        keys: ["ArrowRight", "ArrowLeft", "Enter"],
        label: "← →, Enter",
        help: "Previous and next output",
        run: (key) => this.#step(key === "ArrowLeft" ? -1 : 1),
      },
    ]);
    const sendButton = button("Send low scores to Annotate", null, send, {
      title: "Every output whose picture scored 2 or less",
    });
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      this.run,
      this.judge,
      this.against,
      this.mode,
      Object.values(this.viewButtons),
      h("span", { class: "rm-grow" }),
      sendButton,
      button("Keys", "?", showHelp, { class: "rm-keys" }),
    );
    return h("div", { hidden: true }, toolbar, this.outputs, this.tables);
  }

  #buildEmpty(isAdmin) {
    const addExamples = reported(async () => {
      await call("rover/examples", {});
      await this.#enter();
    });
    const advice =
      "ROVER scores whether reasoning helps a model make images, and images help it reason. " +
      "Add tasks and outputs below, have a VLM judge them, then check that judge here.";
    return h(
      "div",
      { class: "rm-empty", hidden: true },
      h("h2", null, "There are no ROVER outputs yet"),
      h("p", null, advice),
      isAdmin && button("Add the example tasks", null, addExamples, { class: "rm-primary" }),
    );
  }

  get #isRating() {
    return this.mode.value === "rate";
  }

  get #scope() {
    return { run: this.run.value, judge: this.judge.value || null };
  }

  #enter = reported(async () => {
    this.#runs = await call("rover/runs");
    const names = Object.keys(this.#runs);
    this.body.hidden = names.length === 0;
    this.empty.hidden = names.length > 0;
    setOptions(this.run, names);
    setOptions(this.against, [["", "No baseline"], ...names.map((name) => [name, `against ${name}`])]);
    if (names.length) await this.#loadRun();
  });

  #loadRun = reported(async () => {
    const judges = this.#runs[this.run.value];
    setOptions(this.judge, judges.length ? judges : [["", "Not judged yet"]]);
    const { html, cases } = await call("rover/overview", { ...this.#scope, against: this.against.value || null });
    this.tables.innerHTML = html; // the server's template has escaped every value
    this.#cases = cases;
    const row = ({ pk, id, prompt }) =>
      h("li", { "data-pk": pk, onclick: () => this.#open(pk) }, h("b", null, id), h("span", null, prompt));
    fill(this.list, cases.map(row));
    await this.#open(cases.some(({ pk }) => pk === this.#wanted) ? this.#wanted : cases[0].pk);
  });

  async #showView(name) {
    for (const [view, element] of Object.entries(this.viewButtons)) element.setAttribute("aria-pressed", view === name);
    this.outputs.hidden = name !== "outputs";
    this.tables.hidden = name !== "tables";
    if (name !== "tables") return;
    await this.#ratings; // the tables must count the ones still on their way
    await this.#loadRun();
  }

  #open = reported(async (output) => {
    this.#wanted = output;
    this.#case = null;
    await this.#ratings;
    const found = await call("rover/case", { ...this.#scope, output, rating: this.#isRating });
    if (this.#wanted !== output) return;
    this.#case = found;
    markRow(this.list, output);
    this.#mark(found.metrics.findIndex(({ mine }) => !mine));
  });

  #step(by) {
    const position = this.#cases.findIndex(({ pk }) => pk === this.#wanted);
    const next = this.#cases[position + by];
    if (next) this.#open(next.pk);
  }

  #mark(index) {
    if (!this.#case) return;
    this.#metric = Math.min(Math.max(index, 0), this.#case.metrics.length - 1);
    this.#draw();
  }

  #rate(score, index = this.#metric) {
    if (!this.#case) return;
    if (!this.#isRating)
      return toast("A rating counts only if it comes before the judge's: choose “Rate first”.", true);
    const request = { ...this.#scope, output: this.#case.pk, metric: this.#case.metrics[index].metric, score };
    this.#mark(index + 1);
    this.#ratings = this.#ratings.then(() => this.#sendRating(request));
  }

  #sendRating = reported(async (request) => {
    const rated = await call("rover/rate", request);
    if (this.#case?.pk !== rated.pk) return;
    this.#case = rated;
    this.#draw();
  });

  /** Makes an item of the output, and queues it for annotation or opens it in Refine. */
  #makeItem = reported(async (output, { toQueue }) => {
    const [item] = await call("rover/send", { ...this.#scope, output, to_queue: toQueue });
    if (toQueue) toast(`It is in the Annotate queue as ${item}.`);
    else goTo("refine", { item });
  });

  #draw() {
    const { pk, task, output, metrics } = this.#case;
    const prompt = h("p", { class: "rm-prompt rm-grow" }, task.prompt);
    const actions = output.image && [
      button("To Annotate", null, () => this.#makeItem(pk, { toQueue: true })),
      button("To Refine", null, () => this.#makeItem(pk, { toQueue: false })),
    ];
    const marked = this.#isRating ? this.#metric : null;
    this.detail.dataset.task = task.id;
    fill(
      this.detail,
      h("div", { class: "rm-row" }, prompt, actions),
      casePictures(task, output),
      caseTexts(task, output),
      metricTable(metrics, marked, (score, index) => this.#rate(score, index)),
    );
  }
}

export const mount = async (root) => new Rover(root, await call("me"));
