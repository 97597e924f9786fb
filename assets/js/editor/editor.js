// The box editor that every tab shares: a stage, a panel and their keys.

import { address } from "../lib/api.js";
import { button, dialog, fill, h, isShown, toast } from "../lib/dom.js";
import { boxFrom, moved, resized } from "./geometry.js";
import { Objects } from "./objects.js";
import { ACTIONS, actionOf, Panel } from "./panel.js";
import { Prompt } from "./prompt.js";
import { Sheet } from "./sheet.js";
import { Stage } from "./stage.js";
import { describeVerdict, showReasoning, verdictClass } from "./verdicts.js";

const LABEL_KEYS = [..."1234567890"];
const DOUBLE_CLICK_MS = 600;
const QUICKEST_CLICK_MS = 300; // nobody judges an item and clicks in less
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const arrowsWith = (...held) => held.flatMap((prefix) => Object.keys(ARROWS).map((arrow) => prefix + arrow));

/** The same bindings, each leaving its key to the browser unless `isActive()`. */
function onlyWhen(isActive, bindings) {
  return bindings.map((binding) => ({
    ...binding,
    run: (name, event) => (isActive() ? binding.run(name, event) : false),
  }));
}

function referenceButton(name, index) {
  const title = `Reference ${index + 1}`;
  const image = () => h("img", { src: address(`images/${name}`), alt: title });
  return button(image(), null, () => dialog(title, image()), { title });
}

export class Editor {
  item = null;
  prediction = null;
  ontool = () => {}; // hears of Draw and Hide
  #label = null; // for the next box drawn
  #openedAt = 0;
  #nudge = null; // the gesture of the arrow key that is held

  /** `onchange` hears of every edit. The tab fills `header` and `footer` itself. */
  constructor(id, onchange = () => {}) {
    this.onchange = onchange;
    this.sheet = new Sheet(null, { labels: [] });
    this.stage = new Stage(id, () => this.#nextLabel());
    this.objects = new Objects(this);
    this.stage.onclick = (point, target) => this.objects.click(point, target);
    this.panel = new Panel(this);
    this.prompt = new Prompt(this.stage);
    this.predicted = h("div", { class: "rm-prediction" });
    this.header = h("div", { class: "rm-header" });
    this.footer = h("div", { class: "rm-footer" });
    this.references = h("div", { class: "rm-references" });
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
      this.prompt.root,
      this.predicted,
      this.header,
      this.panel.root,
      h("div", { class: "rm-tools" }, tools),
      this.footer,
    );
    this.root = h("div", { id, class: "rm-editor" }, this.references, this.stage.root, side);
    addEventListener("keyup", (event) => {
      if (event.key === " ") this.stage.panning = false;
    });
    // A Space that is let go in another window sends no keyup here.
    addEventListener("blur", () => {
      this.stage.panning = false;
    });
  }

  /** Whether the picture is on display. Nobody may answer for one that they have not seen. */
  get ready() {
    return "item" in this.root.dataset;
  }

  /** `overlays` are other people's boxes. `pending` is the text to show while there is no prediction. */
  open(item, value, { labels, prediction = null, overlays = [], pending = "" }) {
    if (this.root.contains(document.activeElement)) document.activeElement.blur();
    this.item = item;
    this.#openedAt = performance.now();
    this.sheet = new Sheet(value, { labels, onchange: (edited) => this.#changed(edited) });
    this.stage.sheet = this.sheet;
    this.stage.hidden = false;
    this.stage.drawNext = false;
    delete this.root.dataset.item;
    this.stage.show(item, () => {
      if (this.item === item) this.root.dataset.item = item.id;
    });
    this.prompt.show(item);
    fill(this.references, item.references.map(referenceButton));
    this.setPrediction(prediction, pending, overlays);
    this.objects.prepare();
  }

  /** Whether there is an answer to save. If one is lacking, it says so. */
  hasAnswer(howToGive = "Give a verdict first: T if it matches, a box if it does not, or W if all of it is wrong.") {
    if (!this.ready || this.stage.busy || this.objects.busy) return false;
    if (this.sheet.value.answer !== null) return true;
    toast(
      this.sheet.awaitsMark ? "Box the error or mark its words first. W says that all of it is wrong." : howToGive,
      true,
    );
    return false;
  }

  /** For a button that saves: the second half of a double click must not answer for the next item. */
  unlessDoubleClick(run) {
    let clickedAt = -Infinity;
    return ({ detail: clicks, timeStamp }) => {
      const isQuick = clicks > 0 && timeStamp - clickedAt < QUICKEST_CLICK_MS; // a pen or a finger may not count them
      const isSecond = clicks > 1 && timeStamp - this.#openedAt < DOUBLE_CLICK_MS;
      if (isQuick || isSecond) return;
      clickedAt = timeStamp;
      run();
    };
  }

  addBox(bbox, gesture = null) {
    this.stage.hidden = false;
    this.stage.drawNext = false;
    this.sheet.add(bbox, this.#nextLabel(), gesture);
  }

  /** For the keyboard: a box in the middle of what is in view. */
  #addMiddleBox() {
    const [x1, y1, x2, y2] = this.stage.visiblePart;
    const across = (x2 - x1) * 0.375;
    const down = (y2 - y1) * 0.375;
    this.addBox(boxFrom([x1 + across, y1 + down, x2 - across, y2 - down], [this.item.width, this.item.height]));
  }

  /** What is typed next must land in a field, or its letters would be taken as keys. */
  #type(name) {
    const { sheet } = this;
    if (name !== "explanation" && !sheet.box && sheet.value.boxes.length) sheet.select(0);
    this.panel.fields[sheet.box ? name : "explanation"].focus();
  }

  /** False, with a word to the user, while there is an edit that going elsewhere would lose. */
  mayLeave() {
    if (!this.item || !this.sheet.changed) return true;
    toast("Save your change or undo it (Z) first.", true);
    return false;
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
    if (prediction) {
      const verdict = h("b", null, `Verifier: ${describeVerdict(prediction)}`);
      const why = button("Why", "R", () => showReasoning(prediction));
      const source = prediction.run && h("small", { class: "rm-muted" }, `From the run ${prediction.run}`);
      fill(this.predicted, h("div", { class: "rm-row" }, verdict, why), h("p", null, prediction.explanation), source);
    } else {
      fill(this.predicted, pending);
    }
    this.#changed(false);
  }

  /** For labels that change while an item is open. Its boxes keep the labels that they have. */
  set labels(labels) {
    if (JSON.stringify(labels) === JSON.stringify([...this.sheet.labels])) return;
    this.sheet.labels = new Map(labels);
    this.#changed(false);
  }

  set locked(locked) {
    if (locked === this.stage.readOnly) return;
    this.stage.readOnly = locked;
    this.panel.root.disabled = locked;
    this.stage.draw();
  }

  relabel(label) {
    if (label === undefined) return;
    this.#label = label;
    this.sheet.relabel(label);
  }

  #nextLabel() {
    const { labels } = this.sheet;
    return labels.has(this.#label) ? this.#label : [...labels.keys()].at(-1);
  }

  #toggle(mode) {
    this.stage[mode] = !this.stage[mode];
    this.#changed(false);
    this.ontool();
  }

  #changed(edited) {
    this.stage.draw();
    this.panel.draw();
    if (this.item) this.prompt.draw(this.prediction);
    this.drawButton.setAttribute("aria-pressed", this.stage.drawNext);
    this.hideButton.setAttribute("aria-pressed", this.stage.hidden);
    if (edited) this.onchange();
  }

  /** Tab leaves the boxes after the last one, so that the rest of the page can be reached. */
  #cycle(name) {
    const { sheet } = this;
    const count = sheet.value.boxes.length;
    const step = name.startsWith("Shift") ? -1 : 1;
    const first = step > 0 ? 0 : count - 1;
    const next = sheet.selected === null ? first : sheet.selected + step;
    const pastTheEnd = next < 0 || next >= count;
    if (name.endsWith("Tab")) {
      const isNothingFocused = document.activeElement.matches("body, [role=tab]");
      if (!isNothingFocused) return false;
      if (pastTheEnd) return this.#focusMainButton();
    }
    if (count) sheet.select((next + count) % count);
  }

  /** The browser would start at the top of the page, where Enter logs out. */
  #focusMainButton() {
    const buttons = [...this.root.querySelectorAll("aside button:enabled")].filter(isShown);
    (buttons.findLast((one) => one.matches(".rm-primary")) ?? buttons.at(-1)).focus();
  }

  /** Moves or resizes the selected box. With none selected, it pans. */
  #arrow(name, event) {
    const { sheet, item } = this;
    if (name === event.key && this.prompt.scrollsWith(name)) return;
    const [dx, dy] = ARROWS[event.key].map((unit) => unit * (event.shiftKey ? 10 : 1));
    if (!sheet.box) return this.stage.pan(-40 * Math.sign(dx), -40 * Math.sign(dy));
    if (!event.repeat) this.#nudge = {}; // a held key is one gesture
    const size = [item.width, item.height];
    const rightAndBottom = [2, 3];
    const bbox = /Alt|Ctrl/.test(name)
      ? resized(sheet.box.bbox, rightAndBottom, dx, dy, size)
      : moved(sheet.box.bbox, dx, dy, size);
    sheet.place(bbox, this.#nudge);
  }

  #nextAction() {
    const { box } = this.sheet;
    if (!box) return;
    const index = ACTIONS.indexOf(actionOf(box));
    this.sheet.update({ action: ACTIONS[(index + 1) % ACTIONS.length] });
  }

  #startPanning(event) {
    if (event.target.matches("button:not([role=tab])")) return false; // Space presses a focused button
    this.stage.panning = true;
  }

  /** The editor's keys, for the tab to pass to `listen` along with its own. */
  get bindings() {
    const isEditable = () => !this.stage.readOnly && !this.stage.busy;
    return onlyWhen(() => this.item, [...onlyWhen(isEditable, this.#editingKeys()), ...this.#viewingKeys()]);
  }

  #editingKeys() {
    const focus = (name) => () => this.#type(name);
    return [
      { keys: ["T"], help: "It matches the prompt", run: () => this.sheet.pass() },
      { keys: ["F"], help: "It has errors", run: () => this.sheet.fail() },
      { keys: ["W"], help: "The whole image is wrong", run: () => this.sheet.failWhole() },
      {
        keys: LABEL_KEYS,
        label: "1…0",
        help: "Label the box, or the next one drawn",
        run: (digit) => this.relabel([...this.sheet.labels.keys()][LABEL_KEYS.indexOf(digit)]),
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
        run: (name, event) => this.#arrow(name, event),
      },
      {
        keys: arrowsWith("Alt+", "Alt+Shift+", "Ctrl+", "Ctrl+Shift+"),
        label: "Alt+Arrows",
        help: "Resize the box",
        repeats: true,
        run: (name, event) => this.#arrow(name, event),
      },
      { keys: ["Shift+D"], help: "A new box, in the middle", run: () => this.#addMiddleBox() },
      {
        keys: ["]", "[", "Shift+F"],
        label: "[ ], Shift+F",
        help: "Box an object that the detector sees; again for another",
        run: (name) => this.objects.cycle(name === "[" ? -1 : 1),
      },
      { keys: ["Shift+S"], help: "Snap the box to its object. A click boxes one", run: () => this.objects.snap() },
      { keys: ["Delete", "Backspace"], help: "Delete the box", run: () => this.sheet.remove() },
      { keys: ["P"], help: "Confirm a suggested box's place", run: () => this.sheet.confirmPlace() },
      {
        keys: ["I", "O", "Shift+I", "Shift+O"],
        label: "I, O",
        help: "Pick the word before, or the next; with Shift, add it",
        repeats: true,
        run: (name, event) => this.prompt.pick(name.endsWith("O") ? 1 : -1, event.shiftKey),
      },
      {
        keys: ["Q", "Shift+Q"],
        label: "Q, click words",
        help: "Link the words to the box; with Shift or no box, mark them as wrong",
        run: (_, event) => this.prompt.markPicked(!event.shiftKey),
      },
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
  }

  #viewingKeys() {
    return [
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
        run: (_, event) => this.#startPanning(event),
      },
      {
        keys: ["PageUp", "PageDown"],
        label: "Page Up, Down",
        help: "Scroll a long prompt",
        repeats: true,
        run: (name) => this.prompt.scrollsWith(name),
      },
      { keys: ["."], help: "Fit the image", run: () => this.stage.fit() },
    ];
  }
}
