// The Refine tab. The loop lives on the server, so this only shows it and says what to do next.

import { Editor } from "../editor/editor.js";
import { startFrom } from "../editor/sheet.js";
import { call, currentView, goTo, remember, sleep } from "../lib/api.js";
import { button, fill, h, isShown, joined, reported, toast, whenShown } from "../lib/dom.js";
import { claimIfParked } from "../lib/gpu.js";
import { JobView, ownJob } from "../lib/job.js";
import { listen } from "../lib/keys.js";
import { Shelf } from "../lib/shelf.js";
import { Edits } from "./refine/edits.js";
import { filmFrames } from "./refine/film.js";
import { Picker } from "./refine/picker.js";
import { changeMap, slider } from "./refine/views.js";

const STAGES = { create: "Generate", verify: "Verify", crop: "Crop", regenerate: "Regenerate", paste: "Paste back" };
const SETTINGS = {
  rounds: { label: "Rounds", min: 0, max: 50 },
  candidates: { label: "Candidates", min: 1, max: 8 },
  seed: { label: "Seed", min: 0, max: 2 ** 31 - 1 },
};
const MODES = { boxes: "Boxes", slider: "Before / after", changes: "Changed pixels" };
const POLL_MS = 250;

/** The same keys, each with the value `change(value, key)`. */
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

function statusClass(trace, job) {
  if (job?.error) return "rm-problem";
  const isSuccess = trace.stage === "done" && trace.ending === "passed" && trace.passed;
  return isSuccess && !job?.summary ? "rm-pass" : "";
}

function statusText(trace, job) {
  const news = job?.error || joined(" ", job?.summary, trace.message);
  return news || `Next: ${STAGES[trace.stage].toLowerCase()}. You can change the boxes, the verdict or the seed first.`;
}

class Refine {
  #loop = null; // the open loop's id
  #trace = null; // its steps, plan and settings, as the server last gave them
  #job = null;
  #running = false;
  #chosen = null; // a step picked in the filmstrip; null follows the loop
  #mode = "boxes";
  #drawn = {}; // what each part was last drawn from, so that polling never disturbs an edit

  constructor(root, me) {
    this.root = root;
    this.me = me;
    this.editor = new Editor("refine-editor", () => this.#edited());
    this.editor.ontool = () => this.#setMode("boxes");
    this.drafts = new Shelf(`${me.owner}:refine`); // unsaved corrections, by loop
    this.#layOut();
    listen(this.workbench, [
      { keys: ["Enter"], help: "Run the next stage", run: () => this.#go("step") },
      { keys: ["Shift+Enter"], help: "Run to a pass or the budget", run: () => this.#go("run") },
      ...this.editor.bindings,
    ]);
    // Going back from a loop leaves it, while coming from another tab finds it as it was.
    addEventListener("hashchange", ({ oldURL }) => this.#route(new URL(oldURL).hash.startsWith("#refine")));
    whenShown(root, () => this.#route(false));
  }

  #layOut() {
    this.picker = new Picker();
    this.status = h("div", { class: "rm-status", role: "status" });
    this.film = h("ol", { class: "rm-film", "aria-label": "Rounds" });
    this.edits = new Edits();
    this.comparison = h("div", { class: "rm-comparison", hidden: true });
    this.editor.stage.root.after(this.comparison);
    // Only the slider's own handle is for comparing. A drag anywhere else is somebody drawing a box.
    this.comparison.addEventListener("pointerdown", (event) => {
      if (event.target.matches("input") || this.editor.stage.readOnly) return;
      this.#setMode("boxes");
      this.editor.stage.takeOver(event);
    });
    this.download = new JobView(ownJob("steps"));
    this.branch = button("Branch from here", null, () => this.#send({ step: this.#shownIndex }));
    this.keep = button("Use as the result", null, () => this.#send({ result: this.#shownIndex }));
    const confirmed = () => ({ step: this.#shownIndex, correction: this.editor.sheet.value, go: "run" });
    this.confirm = button("These boxes are right: repair", null, () => this.#send(confirmed()), {
      class: "rm-primary",
    });
    this.save = button("Save correction", null, () => this.#send(this.#userChanges()), { class: "rm-primary" });
    fill(
      this.editor.footer,
      this.confirm,
      this.keep,
      this.branch,
      this.save,
      button("Send to Annotate", null, () => this.#sendToQueue()),
      button("Download", null, () => this.#downloadSteps(), { title: "PNGs, a GIF and trace.json" }),
    );
    this.workbench = h(
      "div",
      { class: "rm-refine", hidden: true },
      this.#buildToolbar(),
      this.status,
      h("div", { class: "rm-bench" }, this.edits.root, this.editor.root),
      this.film,
      this.download.root,
    );
    fill(this.root, this.picker.root, this.workbench);
  }

  #buildToolbar() {
    const leave = () => {
      if (this.editor.mayLeave()) goTo("refine");
    };
    const stop = reported(() => call(ownJob(`loop-${this.#loop}/stop`), {}));
    this.stages = h("ol", { class: "rm-stages" });
    this.step = button("Step", "Enter", () => this.#go("step"), { id: "refine-step" });
    this.run = button("Run", null, () => this.#go("run"), { id: "refine-run", class: "rm-primary" });
    this.stop = button("Stop", null, stop, { id: "refine-stop" });
    this.settings = mapValues(SETTINGS, ({ min, max }, name) => h("input", { type: "number", name, min, max }));
    this.modes = mapValues(MODES, (label, mode) => button(label, null, () => this.#setMode(mode)));
    return h(
      "div",
      { class: "rm-toolbar" },
      button("← Loops", null, leave),
      this.stages,
      this.step,
      this.run,
      this.stop,
      Object.entries(this.settings).map(([name, input]) => h("label", null, `${SETTINGS[name].label} `, input)),
      h("span", { class: "rm-grow" }),
      Object.values(this.modes),
    );
  }

  #sendToQueue = reported(async () => {
    const item = await call(`loops/${this.#loop}/queue`, { step: this.#shownIndex });
    toast(`It is in the queue as ${item}.`);
  });

  #downloadSteps = reported(async () => {
    // A verdict that is on screen can decide which image is final.png.
    if (this.editor.sheet.changed) await this.#send(this.#userChanges());
    if (this.editor.sheet.changed) return;
    await call(`loops/${this.#loop}/download`, {});
    await this.download.watch(true);
    if (this.download.result.querySelector("a")) this.download.show(null); // it would outlast what it links to
  });

  /** Opens the loop that the address names, or starts one from the item that it names. */
  #route = reported(async (mayClose) => {
    const { tab, values } = currentView();
    if (tab !== "refine" || !isShown(this.root)) return;
    if (values.item) {
      remember("refine"); // before the wait, so that one link starts one loop
      const loop = await call("loops", { item: values.item });
      await this.#open(loop);
    } else {
      await this.#open(values.loop ?? (mayClose ? null : this.#loop));
    }
  });

  /** With null, it shows the picker. */
  async #open(loop) {
    remember("refine", { loop });
    if (loop && loop === this.#loop) return;
    this.#loop = loop;
    this.#trace = null;
    this.#chosen = null;
    this.#drawn = {};
    this.#mode = "boxes";
    this.picker.root.hidden = Boolean(loop);
    this.workbench.hidden = !loop;
    document.body.classList.toggle("rm-in-loop", Boolean(loop));
    this.editor.close();
    this.edits.draw(loop, []);
    this.download.show(null);
    if (!loop) return this.picker.draw();
    // Until the loop has loaded, a click on either would be lost.
    this.step.disabled = true;
    this.run.disabled = true;
    try {
      this.#watch(await call(`loops/${loop}`));
    } catch (error) {
      await this.#open(null);
      throw error;
    }
  }

  /** The step on display: the one picked, or else the one that the loop is at. */
  get #shownIndex() {
    const { steps, stage, best, current } = this.#trace;
    if (this.#chosen !== null) return this.#chosen;
    if (stage === "done") return this.#trace.ending === "unsure" ? current : best;
    const candidate = steps.findIndex(({ outcome, image }) => outcome === "pending" && image);
    return candidate < 0 ? current : candidate;
  }

  /** What the user has changed since the last stage, as a request. It is null if that cannot be sent as it is. */
  #userChanges() {
    const { sheet } = this.editor;
    if (sheet.changed && sheet.value.answer === null) {
      toast("Give a verdict or draw a box first.", true);
      return null;
    }
    const settings = mapValues(this.settings, (input) => Number(input.value));
    if (sheet.changed) return { settings, step: this.#shownIndex, correction: sheet.value };
    const pickedAnother = this.#chosen !== null && this.#chosen !== this.#trace.current;
    if (pickedAnother || this.#trace.stage === "done") return { settings, step: this.#shownIndex };
    return { settings };
  }

  /** `howFar` is "step" for one stage, or "run" for all of them. */
  #go(howFar) {
    if (!this.#trace || this.#running) return;
    const changes = this.#userChanges();
    if (changes) this.#send({ ...changes, go: howFar });
  }

  async #send(request) {
    if (!request || this.#running) return;
    const loop = this.#loop;
    this.#running = true;
    try {
      const instructions = await this.edits.takeAlong();
      const state = await call(`loops/${loop}`, { ...request, instructions });
      if (request.correction) {
        this.drafts.delete(loop);
        delete this.#drawn.editor; // the same correction again changes nothing else to draw
        toast("Your correction is saved as an annotation.");
      }
      if (request.result === undefined) {
        this.#chosen = null;
        this.#mode = "boxes";
      }
      if (loop === this.#loop) this.#watch(state);
    } catch (error) {
      this.#running = false;
      toast(error.message, true);
      // Another tab may have taken the loop further.
      const state = await call(`loops/${loop}`).catch(() => null);
      if (state && loop === this.#loop) this.#watch(state);
    }
  }

  /** Draws the loop again and again, until it stops or another is opened. */
  async #watch(firstState) {
    const loop = this.#loop;
    let state = firstState;
    while (loop === this.#loop) {
      const justEnded = this.#trace && this.#trace.stage !== "done" && state.trace.stage === "done";
      if (!this.#trace) this.#chosen = this.#draftedStep(state.trace);
      this.#trace = state.trace;
      this.#job = state.job;
      this.#running = Boolean(state.job?.running);
      if (justEnded && state.trace.best > 0 && state.trace.ending !== "unsure") this.#mode = "slider";
      claimIfParked(state.job);
      this.#draw();
      if (!this.#running) return;
      await sleep(POLL_MS);
      state = await call(`loops/${loop}`).catch(() => state);
    }
  }

  /** Calls `draw` only if `basis` differs from what this part was last drawn from. */
  #ifNew(part, basis, draw) {
    const json = JSON.stringify(basis);
    if (this.#drawn[part] === json) return;
    this.#drawn[part] = json;
    draw();
  }

  #draw() {
    const trace = this.#trace;
    const index = this.#shownIndex;
    const step = trace.steps[index];
    this.#drawStatus();
    this.#ifNew("settings", trace.settings, () => this.#drawSettings());
    this.#ifNew("film", [trace.steps, trace.best, trace.is_chosen, index], () => this.#drawFilm());
    this.#ifNew("edits", [trace.plan.map(({ region }) => region), trace.steps, index], () => this.#drawEdits(step));
    this.editor.root.hidden = !step?.image;
    if (step?.image) {
      this.#ifNew("editor", [index, step.image, step.verdict, step.correction], () => this.#openInEditor(step));
      this.#ifNew("comparison", [this.#mode, step.image], () => this.#drawComparison(step));
    }
    this.#drawControls();
  }

  #drawStatus() {
    const trace = this.#trace;
    const job = this.#job;
    Object.assign(this.workbench.dataset, { stage: trace.stage, passed: trace.passed, running: this.#running });
    // The first image is generated once at most, so that stage is listed only while it is due.
    const stages = Object.keys(STAGES).filter((stage) => stage !== "create" || trace.stage === "create");
    const stageRow = (stage) => h("li", { "aria-current": stage === trace.stage && "step" }, STAGES[stage]);
    fill(this.stages, stages.map(stageRow));
    this.status.className = `rm-status ${statusClass(trace, job)}`;
    if (this.#running) fill(this.status, h("progress", { value: job.fraction }), job.status);
    else fill(this.status, statusText(trace, job));
  }

  #drawSettings() {
    for (const [name, input] of Object.entries(this.settings)) input.value = this.#trace.settings[name];
  }

  #drawFilm() {
    const frames = filmFrames(this.#trace, this.#shownIndex, (index) => this.#choose(index));
    fill(this.film, frames);
  }

  #openInEditor(step) {
    const [width, height] = this.#trace.size;
    const item = { ...this.#trace, id: `step-${this.#shownIndex}`, image: step.image, width, height };
    this.editor.open(item, step.correction ?? startFrom(step.verdict), {
      labels: this.me.labels,
      prediction: step.verdict,
      pending: "Not verified yet.",
    });
    if (this.#draftedStep(this.#trace) === this.#shownIndex) this.editor.sheet.adopt(this.drafts.get(this.#loop).value);
  }

  /** The step that has an unsaved correction from before a reload, or null. */
  #draftedStep({ steps }) {
    const draft = this.drafts.get(this.#loop);
    return draft && steps[draft.index]?.image === draft.image ? draft.index : null;
  }

  #edited() {
    const { sheet, item } = this.editor;
    if (sheet.changed) this.drafts.set(this.#loop, { index: this.#shownIndex, image: item.image, value: sheet.value });
    else this.drafts.delete(this.#loop);
    this.#setMode("boxes");
  }

  #drawControls() {
    const { steps, current, best, ending } = this.#trace;
    const index = this.#shownIndex;
    const locked = this.#running || steps[index]?.outcome === "pending";
    const corrected = this.editor.sheet.changed;
    this.editor.locked = locked;
    this.step.disabled = this.#running;
    this.run.disabled = this.#running;
    this.stop.disabled = !this.#running;
    this.edits.locked = this.#running;
    this.save.hidden = !corrected;
    this.keep.hidden = locked || corrected || index === best;
    this.confirm.hidden = locked || corrected || ending !== "unsure" || index !== current;
    this.branch.hidden = locked || corrected || index === current;
    for (const [mode, element] of Object.entries(this.modes)) {
      element.setAttribute("aria-pressed", mode === this.#mode);
      element.disabled = mode !== "boxes" && !index; // the start has nothing to be compared with
    }
  }

  #choose(index) {
    if (!this.editor.mayLeave()) return;
    const { image, note } = this.#trace.steps[index];
    if (!image) {
      if (note) toast(note, true); // why it has no image
      return;
    }
    this.#chosen = index;
    if (index === 0) this.#mode = "boxes";
    this.#draw();
  }

  /** The plan while there is one, with its text open to change; else the edits that made the step on display. */
  #drawEdits(step) {
    const { plan, steps, current, size } = this.#trace;
    const pending = steps.find(({ outcome }) => outcome === "pending");
    const made = this.#chosen === null && pending ? pending : step;
    const planning = plan.length > 0 && this.#shownIndex === current;
    const edits = planning ? plan : (made?.edits ?? []);
    const base = planning ? steps[current] : steps[made?.parent];
    this.edits.draw(this.#loop, edits, base?.image, size, planning);
  }

  #setMode(mode) {
    this.#mode = mode;
    this.#draw();
  }

  #drawComparison = reported(async (step) => {
    const { steps, size } = this.#trace;
    const mode = this.#mode;
    this.comparison.hidden = mode === "boxes";
    this.editor.stage.root.hidden = mode !== "boxes";
    const view = { slider, changes: changeMap }[mode];
    const content = await view?.(steps[0].image, step.image, size, step.edits[0]?.region);
    if (mode === this.#mode) fill(this.comparison, content);
  });
}

export const mount = async (root) => new Refine(root, await call("me"));
