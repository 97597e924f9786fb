// The box editor that every tab shares: a stage, a panel and their keys.

import { address } from "../lib/api.js";
import { button, dialog, fill, h, toast } from "../lib/dom.js";
import { moved, resized } from "./geometry.js";
import { ACTIONS, Panel } from "./panel.js";
import { Sheet } from "./sheet.js";
import { Stage } from "./stage.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const arrowsWith = (...held) => held.flatMap((prefix) => Object.keys(ARROWS).map((arrow) => prefix + arrow));

export function describeVerdict(verdict) {
  const count = verdict.boxes.length;
  const words =
    verdict.answer === null
      ? `no answer${verdict.status ? ` (${verdict.status})` : ""}`
      : verdict.answer
        ? "matches"
        : count
          ? `${count} error${count > 1 ? "s" : ""}`
          : "wrong as a whole";
  return verdict.p_false == null ? words : `${words}, p_false ${verdict.p_false.toFixed(2)}`;
}

export const verdictClass = (verdict) =>
  verdict?.answer == null ? "rm-unsure" : verdict.answer ? "rm-pass" : "rm-fail";

export function showReasoning(verdict) {
  const parts = [
    ["Explanation", verdict.explanation],
    ["Reasoning", verdict.reasoning],
    ["Raw reply", verdict.raw],
  ].filter(([, text]) => text);
  dialog(
    `The verifier: ${describeVerdict(verdict)}`,
    parts.length ? parts.map(([title, text]) => [h("h3", null, title), h("pre", null, text)]) : "It gave no reasons.",
  );
}

export class Editor {
  item = null;
  prediction = null;
  #label = null; // for the next box drawn
  #nudge = null;

  /** `onchange` hears of every edit. The tab fills `header` and `footer` itself. */
  constructor(id, onchange = () => {}) {
    this.onchange = onchange;
    this.sheet = new Sheet(null, { labels: {} });
    this.stage = new Stage(id, () =>
      this.#label in this.sheet.labels ? this.#label : Object.keys(this.sheet.labels).at(-1),
    );
    this.panel = new Panel(this);
    [this.prompt, this.predicted, this.header, this.footer, this.references] = [
      "prompt",
      "prediction",
      "header",
      "footer",
      "references",
    ].map((name) => h("div", { class: `rm-${name}` }));
    this.drawButton = button("Draw", "D", () => this.#toggle("drawNext"), {
      title: "Draw the next box, even inside another",
    });
    this.hideButton = button("Hide", "H", () => this.#toggle("hidden"));
    const tools = [
      button("↶", null, () => this.sheet.undo(), { title: "Undo (Z)" }),
      button("↷", null, () => this.sheet.redo(), { title: "Redo (Y)" }),
      this.drawButton,
      this.hideButton,
      button("Fit", ".", () => this.stage.fit()),
    ];
    const side = h(
      "aside",
      null,
      this.prompt,
      this.predicted,
      this.header,
      this.panel.root,
      h("div", { class: "rm-tools" }, tools),
      this.footer,
    );
    this.root = h("div", { id, class: "rm-editor" }, this.references, this.stage.root, side);
    addEventListener("keyup", (event) => event.key === " " && (this.stage.panning = false));
    addEventListener("blur", () => (this.stage.panning = false));
  }

  /** Whether the picture is on display. Nobody may answer for one that they have not seen. */
  get ready() {
    return "item" in this.root.dataset;
  }

  /** `overlays` are other people's boxes. */
  open(item, value, { labels, prediction = null, overlays = [], pending = "" }) {
    if (this.root.contains(document.activeElement)) document.activeElement.blur();
    this.item = item;
    this.sheet = new Sheet(value, { labels, onchange: (edited) => this.#changed(edited) });
    Object.assign(this.stage, { sheet: this.sheet, hidden: false, drawNext: false });
    delete this.root.dataset.item;
    this.stage.show(item, () => this.item === item && (this.root.dataset.item = item.id));
    fill(this.prompt, item.prompt && h("p", null, item.prompt), item.question && h("p", null, item.question));
    const reference = (name, index) => {
      const image = () => h("img", { src: address(`images/${name}`), alt: `Reference ${index + 1}` });
      return button(image(), null, () => dialog(`Reference ${index + 1}`, image()), {
        title: `Reference ${index + 1}`,
      });
    };
    fill(this.references, item.references.map(reference));
    this.setPrediction(prediction, pending, overlays);
  }

  /** False, with a word to the user, while there is an edit that going elsewhere would lose. */
  mayLeave() {
    if (this.item && this.sheet.changed) toast("Save your change or undo it (Z) first.", true);
    return !(this.item && this.sheet.changed);
  }

  close() {
    this.item = null;
    delete this.root.dataset.item;
  }

  /** Shows a prediction as ghosts. It never changes the answer. */
  setPrediction(prediction, pending = "", overlays = []) {
    this.prediction = prediction;
    this.sheet.predicted = prediction?.boxes ?? [];
    this.stage.overlays = [...this.sheet.predicted.map(({ bbox }) => ({ bbox })), ...overlays];
    this.predicted.className = `rm-prediction ${verdictClass(prediction)}`;
    const heading =
      prediction &&
      h(
        "div",
        { class: "rm-row" },
        h("b", { title: prediction.run }, `Verifier: ${describeVerdict(prediction)}`),
        button("Why", "R", () => showReasoning(prediction)),
      );
    fill(this.predicted, prediction ? [heading, h("p", null, prediction.explanation)] : pending);
    this.#changed(false);
  }

  set locked(locked) {
    this.stage.readOnly = this.panel.root.disabled = locked;
    this.stage.draw();
  }

  relabel(label) {
    if (label === undefined) return;
    this.#label = label;
    this.sheet.relabel(label);
  }

  #toggle(mode) {
    this.stage[mode] = !this.stage[mode];
    this.#changed(false);
  }

  #changed(edited) {
    this.stage.draw();
    this.panel.draw();
    this.drawButton.setAttribute("aria-pressed", this.stage.drawNext);
    this.hideButton.setAttribute("aria-pressed", this.stage.hidden);
    if (edited) this.onchange();
  }

  /** Tab leaves the boxes after the last one, so that the rest of the page can be reached. */
  #cycle(name) {
    const { sheet } = this;
    const [count, step] = [sheet.value.boxes.length, name.startsWith("Shift") ? -1 : 1];
    const next = sheet.selected === null ? (step > 0 ? 0 : count - 1) : sheet.selected + step;
    const isTab = name.endsWith("Tab");
    if (!count || (isTab && (this.root.contains(document.activeElement) || next < 0 || next >= count))) return false;
    sheet.select((next + count) % count);
  }

  #arrow(name, event) {
    const { sheet, item } = this;
    const [dx, dy] = ARROWS[event.key].map((unit) => unit * (event.shiftKey ? 10 : 1));
    if (!sheet.box) return this.stage.pan(-40 * Math.sign(dx), -40 * Math.sign(dy));
    if (!event.repeat) this.#nudge = {}; // a held key is one gesture
    const size = [item.width, item.height];
    sheet.update(
      {
        bbox: /Alt|Ctrl/.test(name)
          ? resized(sheet.box.bbox, [2, 3], dx, dy, size)
          : moved(sheet.box.bbox, dx, dy, size),
      },
      this.#nudge,
    );
  }

  #nextAction() {
    const { box, labels } = this.sheet;
    if (box)
      this.sheet.update({
        action: ACTIONS[(ACTIONS.indexOf(box.action ?? labels[box.label] ?? "modify") + 1) % ACTIONS.length],
      });
  }

  get bindings() {
    const focus = (name) => () => this.panel.fields[name].focus();
    const editing = [
      { keys: ["T"], help: "It matches the prompt", run: () => this.sheet.pass() },
      { keys: ["F"], help: "It has errors", run: () => this.sheet.fail() },
      { keys: ["W"], help: "The whole image is wrong", run: () => this.sheet.failWhole() },
      {
        keys: [..."1234567890"],
        label: "1…0",
        help: "Label the box, or the next one drawn",
        run: (digit) => this.relabel(Object.keys(this.sheet.labels)[(Number(digit) + 9) % 10]),
      },
      {
        keys: ["C", "Shift+C", "Tab", "Shift+Tab"],
        label: "C, Tab",
        help: "Next box; with Shift, the one before",
        run: (name) => this.#cycle(name),
      },
      {
        keys: arrowsWith("", "Shift+"),
        label: "Arrows",
        help: "Nudge the box; with Shift, by 10",
        repeats: true,
        run: (...key) => this.#arrow(...key),
      },
      {
        keys: arrowsWith("Alt+", "Alt+Shift+", "Ctrl+", "Ctrl+Shift+"),
        label: "Alt+Arrows",
        help: "Resize the box",
        repeats: true,
        run: (...key) => this.#arrow(...key),
      },
      { keys: ["Delete", "Backspace"], help: "Delete the box", run: () => this.sheet.remove() },
      { keys: ["M"], help: "Make it the main error", run: () => this.sheet.makeMain() },
      { keys: ["A"], help: "Its action: add, delete or modify", run: () => this.#nextAction() },
      { keys: ["N"], help: "Its note", run: focus("note") },
      { keys: ["X"], help: "Its fix", run: focus("fix") },
      { keys: ["E"], help: "The explanation", run: focus("explanation") },
      { keys: ["Z", "Ctrl+Z"], label: "Z, Ctrl+Z", help: "Undo", repeats: true, run: () => this.sheet.undo() },
      {
        keys: ["Y", "Ctrl+Y", "Shift+Z", "Ctrl+Shift+Z"],
        label: "Y, Ctrl+Y",
        help: "Redo",
        repeats: true,
        run: () => this.sheet.redo(),
      },
      { keys: ["D"], label: "D, Shift+drag", help: "Draw inside another box", run: () => this.#toggle("drawNext") },
      { keys: ["Escape"], label: "Esc", help: "Select no box", run: () => this.sheet.select(null) },
    ];
    const guarded = editing.map((binding) => ({
      ...binding,
      run: (...key) => (this.stage.readOnly || this.stage.busy ? false : binding.run(...key)),
    }));
    const viewing = [
      { keys: ["H"], help: "Hide the boxes", run: () => this.#toggle("hidden") },
      { keys: ["R"], help: "The verifier's reasoning", run: () => this.prediction && showReasoning(this.prediction) },
      {
        keys: ["+", "=", "-"],
        label: "+ −, wheel",
        help: "Zoom; two fingers pinch",
        repeats: true,
        run: (key) => this.stage.zoom(key === "-" ? 0.8 : 1.25),
      },
      {
        keys: [" "],
        label: "Space+drag",
        help: "Pan; so do the right button and two fingers",
        run: (_, event) => !event.target.matches("button:not([role=tab])") && (this.stage.panning = true),
      },
      { keys: ["."], help: "Fit the image", run: () => this.stage.fit() },
    ];
    return [...guarded, ...viewing].map((binding) => ({
      ...binding,
      run: (...key) => (this.item ? binding.run(...key) : false),
    }));
  }
}
