// The Refine tab. The loop lives on the server, so this only shows it and says what to do next.

import { describeVerdict, Editor, verdictClass } from "../editor/editor.js";
import { startFrom } from "../editor/sheet.js";
import { address, call, currentView, goTo, remember, sleep } from "../lib/api.js";
import { button, clock, fill, h, isShown, reported, searchBox, toast, whenShown } from "../lib/dom.js";
import { claimIfParked } from "../lib/gpu.js";
import { JobView } from "../lib/job.js";
import { listen } from "../lib/keys.js";
import { changeMap, editPictures, slider } from "./refine/views.js";

const STAGES = { create: "Generate", verify: "Verify", crop: "Crop", regenerate: "Regenerate", paste: "Paste back" };
const OUTCOMES = { rolled_back: "rolled back", outvoted: "not chosen", failed: "failed", pending: "in progress" };
const SETTINGS = { rounds: ["Rounds", 0, 50], candidates: ["Candidates", 1, 8], seed: ["Seed", 0, 2 ** 31 - 1] };

class Refine {
  #loop = null;
  #trace = null;
  #running = false;
  #chosen = null; // a step picked in the filmstrip; null follows the loop
  #mode = "boxes";
  #drawn = {}; // what each part was last drawn from, so that polling never disturbs an edit

  constructor(root, me) {
    Object.assign(this, { root, me });
    this.editor = new Editor("refine-editor", () => this.#drawControls());
    this.#layOut();
    listen(this.workbench, [
      { keys: ["Enter"], help: "Run the next stage", run: () => this.#go("step") },
      { keys: ["Shift+Enter"], help: "Run to a pass or the budget", run: () => this.#go("run") },
      ...this.editor.bindings,
    ]);
    addEventListener("hashchange", () => this.#route());
    whenShown(root, () => this.#route());
  }

  #layOut() {
    this.picker = h("div", { class: "rm-picker" });
    this.stages = h("ol", { class: "rm-stages" });
    this.step = button("Step", "Enter", () => this.#go("step"), { id: "refine-step" });
    this.run = button("Run", null, () => this.#go("run"), { id: "refine-run", class: "rm-primary" });
    this.stop = button(
      "Stop",
      null,
      reported(() => call(`jobs/my-loop-${this.#loop}/stop`, {})),
      { id: "refine-stop" },
    );
    this.settings = Object.fromEntries(
      Object.entries(SETTINGS).map(([name, [, min, max]]) => [name, h("input", { type: "number", name, min, max })]),
    );
    const settings = Object.entries(this.settings).map(([name, input]) =>
      h("label", null, `${SETTINGS[name][0]} `, input),
    );
    const leave = button("← Loops", null, () => this.editor.mayLeave() && this.#open(null));
    this.status = h("div", { class: "rm-status", role: "status" });
    this.film = h("ol", { class: "rm-film", "aria-label": "Rounds" });
    this.edits = h("div", { class: "rm-edits" });
    this.comparison = h("div", { class: "rm-comparison", hidden: true });
    this.editor.stage.root.after(this.comparison);
    this.download = new JobView("my-steps");
    this.modes = Object.fromEntries(
      Object.entries({ boxes: "Boxes", slider: "Before / after", changes: "Changed pixels" }).map(([mode, label]) => [
        mode,
        button(label, null, () => this.#setMode(mode)),
      ]),
    );
    const actions = [
      button(
        "Send to Annotate",
        null,
        reported(async () =>
          toast(`It is in the queue as ${await call(`loops/${this.#loop}/queue`, { step: this.#index })}.`),
        ),
      ),
      button(
        "Download",
        null,
        reported(() => call(`loops/${this.#loop}/download`, {}).then(() => this.download.watch(true))),
        { title: "PNGs, a GIF and trace.json" },
      ),
    ];
    this.branch = button("Branch from here", null, () => this.#send({ step: this.#index }));
    this.save = button("Save correction", null, () => this.#send(this.#edits()), { class: "rm-primary" });
    fill(this.editor.footer, this.branch, this.save, actions);
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      leave,
      this.stages,
      this.step,
      this.run,
      this.stop,
      settings,
      h("span", { class: "rm-grow" }),
      Object.values(this.modes),
    );
    this.workbench = h(
      "div",
      { class: "rm-refine", hidden: true },
      toolbar,
      this.status,
      h("div", { class: "rm-bench" }, this.edits, this.editor.root),
      this.film,
      this.download.root,
    );
    fill(this.root, this.picker, this.workbench);
  }

  #route = reported(async () => {
    const { tab, values } = currentView();
    if (tab !== "refine" || !isShown(this.root)) return;
    if (values.item) remember("refine"); // before the wait, so that one link starts one loop
    await this.#open(values.item ? await call("loops", { item: values.item }) : (values.loop ?? this.#loop));
  });

  async #open(loop) {
    remember("refine", { loop });
    if (loop && loop === this.#loop) return;
    [this.#loop, this.#trace, this.#chosen, this.#drawn, this.#mode] = [loop, null, null, {}, "boxes"];
    [this.picker.hidden, this.workbench.hidden] = [Boolean(loop), !loop];
    document.body.classList.toggle("rm-in-loop", Boolean(loop));
    this.editor.close();
    if (!loop) return this.#drawPicker();
    this.step.disabled = this.run.disabled = true; // until the loop has loaded, or a quick click would be lost
    try {
      this.#watch(await call(`loops/${loop}`));
    } catch (error) {
      await this.#open(null);
      throw error;
    }
  }

  #drawPicker = reported(async (search = "") => {
    const { loops, items } = await call(`loops?${new URLSearchParams({ search })}`);
    const tile = ({ id, image, prompt, question }) =>
      button(
        [h("img", { src: address(`thumbnails/${image}`), alt: "" }), h("span", null, prompt || question)],
        null,
        () => goTo("refine", { item: id }),
        { class: "rm-tile", "data-item": id },
      );
    const remove = (id) =>
      reported(
        () =>
          confirm("Delete this loop and its history?") && call(`loops/${id}/delete`, {}).then(() => this.#drawPicker()),
      );
    const row = ({ id, prompt, updated_at: at }) =>
      h(
        "li",
        null,
        h("span", null, `${clock(at)} · ${prompt}`),
        button("Open", null, () => goTo("refine", { loop: id })),
        button("Delete", null, remove(id)),
      );
    fill(
      this.picker,
      h(
        "div",
        { class: "rm-toolbar" },
        h("h3", { class: "rm-grow" }, "Choose an item to repair"),
        Object.assign(
          searchBox((words) => this.#drawPicker(words)),
          { value: search },
        ),
      ),
      items.length
        ? h("div", { class: "rm-tiles rm-small" }, items.map(tile))
        : h(
            "p",
            { class: "rm-note" },
            "No items here. Add the examples on the Data tab, or start from your own image below.",
          ),
      loops.length > 0 && [h("h3", null, "Your loops"), h("ul", { class: "rm-listing" }, loops.map(row))],
    );
  });

  /** The step on display. */
  get #index() {
    const { steps, stage, best, current } = this.#trace;
    const candidate = steps.findIndex(({ outcome, image }) => outcome === "pending" && image);
    return this.#chosen ?? (stage === "done" ? best : candidate < 0 ? current : candidate);
  }

  /** What the user has changed since the last stage. */
  #edits() {
    const { sheet } = this.editor;
    if (sheet.changed && sheet.value.answer === null) return toast("Give a verdict or draw a box first.", true);
    const settings = Object.fromEntries(
      Object.entries(this.settings).map(([name, input]) => [name, Number(input.value)]),
    );
    if (sheet.changed) return { settings, step: this.#index, correction: sheet.value };
    if (this.#trace.stage === "done" || (this.#chosen !== null && this.#chosen !== this.#trace.current))
      return { settings, step: this.#index };
    return { settings, texts: [...this.edits.querySelectorAll("textarea:enabled")].map(({ value }) => value) };
  }

  #go(go) {
    const edits = this.#trace && !this.#running && this.#edits();
    if (edits) this.#send({ ...edits, go });
  }

  async #send(request) {
    if (!request || this.#running) return;
    const loop = this.#loop;
    this.#running = true;
    try {
      const state = await call(`loops/${loop}`, request);
      if (request.correction) toast("Your correction is saved as an annotation.");
      [this.#chosen, this.#mode] = [null, "boxes"];
      if (loop === this.#loop) this.#watch(state);
    } catch (error) {
      this.#running = false;
      toast(error.message, true);
    }
  }

  async #watch(state) {
    const loop = this.#loop;
    while (loop === this.#loop) {
      const justEnded = this.#trace && this.#trace.stage !== "done" && state.trace.stage === "done";
      [this.#trace, this.#running] = [state.trace, Boolean(state.job?.running)];
      if (justEnded && state.trace.best > 0) this.#mode = "slider";
      claimIfParked(state.job);
      this.#draw(state.job);
      if (!this.#running) return;
      await sleep(250);
      state = await call(`loops/${loop}`).catch(() => state);
    }
  }

  #ifNew(part, basis, draw) {
    if (this.#drawn[part] !== (this.#drawn[part] = JSON.stringify(basis))) draw();
  }

  #draw(job = this.job) {
    const trace = this.#trace;
    const step = trace.steps[this.#index];
    this.job = job;
    Object.assign(this.workbench.dataset, { stage: trace.stage, passed: trace.passed, running: this.#running });
    const names = Object.keys(STAGES).filter((stage) => stage !== "create" || trace.stage === "create");
    fill(
      this.stages,
      names.map((stage) => h("li", { "aria-current": stage === trace.stage && "step" }, STAGES[stage])),
    );
    const progress = this.#running && [h("progress", { value: job.fraction }), job.status];
    const said =
      job?.error ||
      [job?.summary, trace.message].filter(Boolean).join(" ") ||
      `Next: ${STAGES[trace.stage].toLowerCase()}. You can change the boxes, the verdict or the seed first.`;
    this.status.className = `rm-status ${job?.error ? "rm-problem" : trace.passed ? "rm-pass" : ""}`;
    fill(this.status, progress || said);
    this.#ifNew("settings", trace.settings, () => {
      for (const [name, input] of Object.entries(this.settings)) input.value = trace.settings[name];
    });
    this.#ifNew("film", [trace.steps, trace.best, this.#index], () =>
      fill(
        this.film,
        trace.steps.map((one, index) => this.#frame(one, index)),
      ),
    );
    this.#ifNew("edits", [trace.plan, trace.steps, this.#index], () => this.#drawEdits(step));
    this.editor.root.hidden = !step?.image;
    if (step?.image) {
      this.#ifNew("editor", [this.#index, step.image, step.verdict, step.correction], () => {
        const item = {
          ...trace,
          id: `step-${this.#index}`,
          image: step.image,
          width: trace.size[0],
          height: trace.size[1],
        };
        this.editor.open(item, step.correction ?? startFrom(step.verdict), {
          labels: this.me.labels,
          prediction: step.verdict,
          pending: "Not verified yet.",
        });
      });
      this.#ifNew(
        "comparison",
        [this.#mode, step.image],
        reported(() => this.#drawComparison(step)),
      );
    }
    this.#drawControls();
  }

  #drawControls() {
    const { steps, current } = this.#trace;
    const unfinished = steps[this.#index]?.outcome === "pending";
    this.editor.locked = this.#running || unfinished;
    this.step.disabled = this.run.disabled = this.#running;
    this.stop.disabled = !this.#running;
    this.save.hidden = !this.editor.sheet.changed;
    this.branch.hidden = this.#running || unfinished || this.#index === current || !this.save.hidden;
    for (const [mode, element] of Object.entries(this.modes)) {
      element.setAttribute("aria-pressed", mode === this.#mode);
      element.disabled = mode !== "boxes" && !this.#index;
    }
  }

  #frame(step, index) {
    const judgement = step.correction ?? step.verdict;
    const title = [
      index ? `Round ${step.round}` : "Start",
      index === this.#trace.best && this.#trace.steps.length > 1 && "★ best",
      OUTCOMES[step.outcome],
    ]
      .filter(Boolean)
      .join(" · ");
    const onclick = () => {
      if (!this.editor.mayLeave()) return;
      if (!step.image) return step.note && toast(step.note, true);
      [this.#chosen, this.#mode] = [index, index ? this.#mode : "boxes"];
      this.#draw();
    };
    const verdict = judgement ? describeVerdict(judgement) + (step.correction ? " (yours)" : "") : step.note;
    const details = [
      step.note,
      step.seed !== null && `Seed ${step.seed}`,
      step.parent !== null && `From round ${this.#trace.steps[step.parent].round}`,
    ]
      .filter(Boolean)
      .join(". ");
    const content = [
      step.image && h("img", { src: address(`thumbnails/${step.image}`), alt: "" }),
      h("span", null, h("b", null, title), h("small", null, verdict)),
    ];
    return h(
      "li",
      null,
      button(content, null, onclick, {
        class: verdictClass(judgement),
        title: details,
        "aria-current": index === this.#index && "true",
      }),
    );
  }

  /** The plan while there is one, with its text open to change; else the edits that made the step on display. */
  #drawEdits(step) {
    const { plan, steps, current, size } = this.#trace;
    const made = this.#chosen === null ? (steps.find(({ outcome }) => outcome === "pending") ?? step) : step;
    const planning = plan.length > 0 && this.#index === current;
    const [edits, base] = planning ? [plan, steps[current]] : [made?.edits ?? [], steps[made?.parent]];
    const card = (edit) =>
      h(
        "section",
        null,
        editPictures(edit, base.image, size),
        h("textarea", { rows: 3, maxlength: 2000, "aria-label": "Instruction", disabled: !planning }, edit.text),
      );
    fill(this.edits, edits.map(card));
  }

  #setMode(mode) {
    this.#mode = mode;
    this.#draw();
  }

  async #drawComparison(step) {
    const { steps, size } = this.#trace;
    const mode = this.#mode;
    [this.comparison.hidden, this.editor.stage.root.hidden] = [mode === "boxes", mode !== "boxes"];
    const view = { slider, changes: changeMap }[mode];
    const content = await view?.(steps[0].image, step.image, size, step.edits[0]?.region);
    if (mode === this.#mode) fill(this.comparison, content);
  }
}

export const mount = async (root) => new Refine(root, await call("me"));
