// Beside the image: the verdict, the list of boxes and the selected box's fields.

import { button, fill, h, select, setOptions } from "../lib/dom.js";
import { colourOf } from "./drawing.js";
import { fails } from "./spans.js";

export const ACTIONS = ["add", "delete", "modify"];

const HINTS = {
  none: "Press T if it matches, or click or drag on what is wrong.",
  unmarked: "Click or drag on what is wrong, or mark its words.",
  pass: "It matches, so it has no boxes.",
  whole: "The whole image is wrong. Drag on it to box a part instead.",
  boxes: "The marked words are wrong. Drag on the image to show where.",
};

/** The server gives every stored box its action, and picking a label sets one. */
export const actionOf = (box) => box.action ?? "modify";

function verdictName({ value: { answer, boxes, claims }, awaitsMark }) {
  if (awaitsMark) return "boxes";
  if (answer === null) return "none";
  if (answer) return "pass";
  return boxes.length || claims.some(fails) ? "boxes" : "whole";
}

/** `onedit` is given the text and a gesture. One stay in the field is one gesture, and so one step to undo. */
function textField(tag, name, placeholder, onedit) {
  let gesture;
  return h(tag, {
    name,
    placeholder,
    "aria-label": placeholder,
    maxlength: 10000,
    autocomplete: "off",
    oninput: (event) => onedit(event.target.value, gesture),
    onfocus: () => {
      gesture = {};
    },
  });
}

export class Panel {
  #legendLabels = null; // the labels that the legend was drawn from, as JSON

  /** `editor` gives the current `sheet`, and takes `relabel`. */
  constructor(editor) {
    this.editor = editor;
    const sheet = () => editor.sheet;
    this.verdicts = {
      pass: button("Matches", "T", () => sheet().pass(), { class: "rm-pass" }),
      boxes: button("Has errors", "F", () => sheet().fail(), { class: "rm-fail" }),
      whole: button("All wrong", "W", () => sheet().failWhole(), {
        class: "rm-fail",
        title: "The whole image is wrong",
      }),
    };
    this.list = h("ol", { class: "rm-box-list", "aria-label": "Boxes" });
    this.label = select("Label", [], (label) => editor.relabel(label));
    this.action = select("Action (A)", ACTIONS, (action) => sheet().update({ action }));
    const editBox = (field) => (text, gesture) => sheet().update({ [field]: text }, gesture);
    const explain = (text, gesture) => sheet().explain(text, gesture);
    this.fields = {
      note: textField("input", "note", "Note: what is wrong (N)", editBox("note")),
      fix: textField("input", "fix", "Fix: what should be there (X)", editBox("fix")),
      explanation: textField("textarea", "explanation", "Explanation of the verdict (E)", explain),
    };
    this.fields.explanation.rows = 2;
    const tools = [
      button("★", "M", () => sheet().makeMain(), { title: "Make it the main error" }),
      button("Delete", null, () => sheet().remove()),
    ];
    this.confirm = button("Confirm the suggested place", "P", () => sheet().confirmPlace(), {
      title: "The verifier only guessed where this belongs. Until you confirm or move it, it is not used as truth",
    });
    this.details = h(
      "div",
      { class: "rm-details" },
      this.confirm,
      h("div", { class: "rm-row" }, this.label, this.action, tools),
      this.fields.note,
      this.fields.fix,
    );
    this.legend = h("div", { class: "rm-legend" });
    this.root = h(
      "fieldset",
      { class: "rm-answer" },
      h("div", { class: "rm-verdicts" }, Object.values(this.verdicts)),
      this.list,
      this.details,
      this.legend,
      this.fields.explanation,
    );
  }

  draw() {
    const { sheet } = this.editor;
    const verdict = verdictName(sheet);
    for (const [name, element] of Object.entries(this.verdicts)) element.setAttribute("aria-pressed", name === verdict);
    this.#drawList(sheet, verdict);
    this.#drawLegend(sheet.labels);
    this.details.hidden = !sheet.box;
    this.confirm.hidden = !sheet.box?.suggested;
    if (sheet.box) this.#drawChoices(sheet);
    for (const [name, field] of Object.entries(this.fields)) {
      const text = (name === "explanation" ? sheet.value.explanation : sheet.box?.[name]) ?? "";
      if (field.value !== text) field.value = text; // a field that is being typed in is left alone
    }
  }

  #drawList(sheet, verdict) {
    const { boxes } = sheet.value;
    const row = ({ label, note }, index) => {
      const star = index === 0 && boxes.length > 1 ? " ★" : "";
      const attributes = {
        "aria-current": index === sheet.selected && "true",
        onclick: () => sheet.select(index),
        style: `--colour:${colourOf(label, sheet.labels)}`,
      };
      return h("li", attributes, h("b", null, `${index + 1} ${label || "unlabelled"}${star}`), h("span", null, note));
    };
    fill(
      this.list,
      boxes.length ? boxes.map(row) : h("p", { class: "rm-muted" }, HINTS[sheet.awaitsMark ? "unmarked" : verdict]),
    );
    if (boxes.length > 3) this.list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /** The selected box's label and action. A label that the workspace lacks is offered too, for this box alone. */
  #drawChoices({ box, labels }) {
    const wanted = [...new Set([...labels.keys(), box.label ?? ""])];
    const offered = [...this.label.options].map((option) => option.value);
    if (String(wanted) !== String(offered)) {
      const choices = wanted.map((label) => [label, label || "unlabelled"]);
      setOptions(this.label, choices);
    }
    this.label.value = box.label ?? "";
    this.action.value = actionOf(box);
  }

  #drawLegend(labels) {
    const json = JSON.stringify([...labels]);
    if (json === this.#legendLabels) return;
    this.#legendLabels = json;
    const chip = (label, index) => {
      const digit = index < 10 && h("kbd", null, (index + 1) % 10);
      const style = `--colour:${colourOf(label, labels)}`;
      return button([digit, label], null, () => this.editor.relabel(label), { style });
    };
    fill(this.legend, [...labels.keys()].map(chip));
  }
}
