// The ROVER tab: each output beside its task and the judge's reasons, worst first, and a person's own ratings.

import { address, call, goTo } from "../lib/api.js";
import { button, dialog, fill, h, reported, select, setOptions, toast, whenShown } from "../lib/dom.js";
import { JobView } from "../lib/job.js";
import { listen } from "../lib/keys.js";

const QUESTIONS = {
  RP: "Is the reasoning sound?",
  RV: "Does the picture show the right result?",
  RA: "Does the picture follow the reasoning?",
  VC: "Is the rest of the picture kept?",
  IQ: "Is the picture well made?",
  IR: "Is the intermediate picture right and useful?",
  AL: "Does the answer follow from that picture?",
  ACC: "Is the answer right? 5 for yes, 1 for no",
};

class Rover {
  #runs = {};
  #cases = [];
  #case = null;
  #wanted = null;
  #metric = 0;
  #ratings = Promise.resolve(); // in order, however fast they are typed

  constructor(root, me) {
    const reload = () => this.#loadRun();
    this.run = select("Run", [], reload);
    this.judge = select("Judge", [], reload);
    this.against = select("Baseline", [], reload);
    this.rating = select(
      "Mode",
      [
        ["rate", "Rate first, then see the judge"],
        ["read", "Only read the judge"],
      ],
      () => this.#open(this.#wanted),
    );
    this.views = {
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
    const send = reported(async () =>
      toast(`${(await call("rover/send", this.#scope)).length} outputs are in the Annotate queue.`),
    );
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
      this.rating,
      Object.values(this.views),
      h("span", { class: "rm-grow" }),
      sendButton,
      button("Keys", "?", showHelp, { class: "rm-keys" }),
    );
    this.body = h("div", { hidden: true }, toolbar, this.outputs, this.tables);
    const examples =
      me.role === "admin" &&
      button(
        "Add the example tasks",
        null,
        reported(() => call("rover/examples", {}).then(() => this.#enter())),
        { class: "rm-primary" },
      );
    const advice =
      "ROVER scores whether reasoning helps a model make images, and images help it reason. Add tasks and outputs below, have a VLM judge them, then check that judge here.";
    this.empty = h(
      "div",
      { class: "rm-empty", hidden: true },
      h("h2", null, "There are no ROVER outputs yet"),
      h("p", null, advice),
      examples,
    );
    const job = new JobView("rover");
    fill(root, job.root, this.body, this.empty);
    addEventListener("redmark:job", ({ detail }) => detail === "rover" && job.watch().then(() => this.#enter()));
    if (me.role === "admin") job.watch();
    whenShown(root, () => this.#enter());
    this.#showView("outputs");
  }

  get #isRating() {
    return this.rating.value === "rate";
  }

  get #scope() {
    return { run: this.run.value, judge: this.judge.value || null };
  }

  #enter = reported(async () => {
    this.#runs = await call("rover/runs");
    const names = Object.keys(this.#runs);
    [this.body.hidden, this.empty.hidden] = [!names.length, names.length > 0];
    setOptions(
      this.run,
      names.map((name) => [name]),
    );
    setOptions(this.against, [["", "No baseline"], ...names.map((name) => [name, `against ${name}`])]);
    if (names.length) await this.#loadRun();
  });

  #loadRun = reported(async () => {
    const judges = this.#runs[this.run.value];
    setOptions(this.judge, judges.length ? judges.map((name) => [name]) : [["", "Not judged yet"]]);
    const { html, cases } = await call("rover/overview", { ...this.#scope, against: this.against.value || null });
    this.tables.innerHTML = html; // the server's template has escaped every value
    this.#cases = cases;
    fill(
      this.list,
      cases.map(({ pk, id, prompt }) =>
        h("li", { "data-pk": pk, onclick: () => this.#open(pk) }, h("b", null, id), h("span", null, prompt)),
      ),
    );
    await this.#open(cases.some(({ pk }) => pk === this.#wanted) ? this.#wanted : cases[0].pk);
  });

  async #showView(name) {
    for (const [view, element] of Object.entries(this.views)) {
      element.setAttribute("aria-pressed", view === name);
      this[view].hidden = view !== name;
    }
    if (name === "tables") await this.#ratings.then(() => this.#loadRun());
  }

  #open = reported(async (output) => {
    [this.#wanted, this.#case] = [output, null];
    await this.#ratings;
    const found = await call("rover/case", { ...this.#scope, output, rating: this.#isRating });
    if (this.#wanted !== output) return;
    this.#case = found;
    for (const row of this.list.children) row.toggleAttribute("aria-current", Number(row.dataset.pk) === output);
    this.list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    this.#mark(found.metrics.findIndex(({ mine }) => !mine));
  });

  #step(by) {
    const next = this.#cases[this.#cases.findIndex(({ pk }) => pk === this.#wanted) + by];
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
    this.#ratings = this.#ratings.then(
      reported(async () => {
        const rated = await call("rover/rate", request);
        if (this.#case?.pk !== rated.pk) return;
        this.#case = rated;
        this.#draw();
      }),
    );
  }

  #draw() {
    const { pk, task, output, metrics } = this.#case;
    const picture = (name, caption) => {
      const image = () => h("img", { src: address(`images/${name}`), alt: caption });
      return name && h("figure", { onclick: () => dialog(caption, image()) }, image(), h("figcaption", null, caption));
    };
    const changed = output.changed === null ? "" : `: ${Math.round(100 * output.changed)}% of the pixels changed`;
    const pictures = [
      task.images.map((name) => picture(name, "Input")),
      picture(output.image, `Output${changed}`),
      picture(task.target_image, "Target"),
    ];
    const texts = [
      ["Expected", task.target_description || task.answer],
      ["Reasoning", output.reasoning],
      ["Answer", output.answer],
      ["Failed", output.error],
    ];
    const row = ({ metric, mine, hidden, score, reason }, index) =>
      h(
        "tr",
        { "aria-current": this.#isRating && index === this.#metric && "true" },
        h("th", null, h("b", null, metric), ` ${QUESTIONS[metric]}`),
        h(
          "td",
          null,
          [1, 2, 3, 4, 5].map((value) =>
            button(value, null, () => this.#rate(value, index), { "aria-pressed": String(value === mine) }),
          ),
        ),
        h(
          "td",
          null,
          hidden
            ? h("span", { class: "rm-muted" }, "Shown once you have rated")
            : reason === null
              ? "Not judged"
              : [h("b", null, `Judge: ${score ?? "missing"}`), ` ${reason}`],
        ),
      );
    const bridge = (toQueue) =>
      reported(async () => {
        const [item] = await call("rover/send", { ...this.#scope, output: pk, to_queue: toQueue });
        if (toQueue) toast(`It is in the Annotate queue as ${item}.`);
        else goTo("refine", { item });
      });
    this.detail.dataset.task = task.id;
    fill(
      this.detail,
      h(
        "div",
        { class: "rm-row" },
        h("p", { class: "rm-prompt rm-grow" }, task.prompt),
        output.image && [button("To Annotate", null, bridge(true)), button("To Refine", null, bridge(false))],
      ),
      h("div", { class: "rm-rover-pictures" }, pictures),
      h(
        "div",
        { class: "rm-rover-texts" },
        texts.map(([title, text]) => text && h("p", null, h("b", null, `${title}: `), text)),
      ),
      h("table", { class: "rm-table rm-text" }, metrics.map(row)),
    );
  }
}

export const mount = async (root) => new Rover(root, await call("me"));
