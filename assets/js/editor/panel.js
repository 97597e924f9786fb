// Beside the image: the verdict, the list of boxes and the selected box's fields.

import { button, fill, h, select, setOptions } from "../lib/dom.js";
import { colourOf } from "./drawing.js";

export const ACTIONS = ["add", "delete", "modify"];

export class Panel {
  #labels = null;

  /** `editor` gives the current `sheet`, and takes `relabel`. */
  constructor(editor) {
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
    this.action = select(
      "Action (A)",
      ACTIONS.map((action) => [action]),
      (action) => sheet().update({ action }),
    );
    this.fields = {};
    for (const [name, placeholder] of [
      ["note", "Note: what is wrong (N)"],
      ["fix", "Fix: what should be there (X)"],
      ["explanation", "Explanation of the verdict (E)"],
    ]) {
      let visit; // one stay in a field is one step to undo
      const oninput = ({ target: { value } }) =>
        name === "explanation"
          ? sheet().edit((next) => (next.explanation = value), visit)
          : sheet().update({ [name]: value }, visit);
      const attributes = {
        name,
        placeholder,
        "aria-label": placeholder,
        maxlength: 10000,
        autocomplete: "off",
        oninput,
        onfocus: () => (visit = {}),
      };
      this.fields[name] = name === "explanation" ? h("textarea", { ...attributes, rows: 2 }) : h("input", attributes);
    }
    const tools = [
      button("★", "M", () => sheet().makeMain(), { title: "Make it the main error" }),
      button("Delete", null, () => sheet().remove()),
    ];
    this.details = h(
      "div",
      { class: "rm-details" },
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
    this.editor = editor;
  }

  draw() {
    const { sheet } = this.editor;
    const { value, box, labels } = sheet;
    const chosen = value.answer === null ? null : value.answer ? "pass" : value.boxes.length ? "boxes" : "whole";
    for (const [name, element] of Object.entries(this.verdicts)) element.setAttribute("aria-pressed", name === chosen);

    const row = ({ label, note }, index) =>
      h(
        "li",
        {
          "aria-current": index === sheet.selected && "true",
          onclick: () => sheet.select(index),
          style: `--colour:${colourOf(label, labels)}`,
        },
        h("b", null, `${index + 1} ${label || "unlabelled"}${index === 0 && value.boxes.length > 1 ? " ★" : ""}`),
        h("span", null, note),
      );
    const hints = {
      pass: "It matches, so it has no boxes.",
      whole: "The whole image is wrong. Drag on it to box a part instead.",
    };
    fill(
      this.list,
      value.boxes.length
        ? value.boxes.map(row)
        : h("p", { class: "rm-muted" }, hints[chosen] ?? "Press T if it matches, or drag a box around what is wrong."),
    );
    if (value.boxes.length > 3) this.list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });

    if (this.#labels !== (this.#labels = JSON.stringify(labels))) this.#drawLegend(labels);
    this.details.hidden = !box;
    if (box) {
      const offered = [...new Set([...Object.keys(labels), box.label ?? ""])];
      if (String(offered) !== String([...this.label.options].map((option) => option.value)))
        setOptions(
          this.label,
          offered.map((label) => [label, label || "unlabelled"]),
        );
      this.label.value = box.label ?? "";
      this.action.value = box.action ?? labels[box.label] ?? "modify";
    }
    for (const [name, field] of Object.entries(this.fields)) {
      const text = (name === "explanation" ? value.explanation : box?.[name]) ?? "";
      if (field.value !== text) field.value = text;
    }
  }

  #drawLegend(labels) {
    const chip = (label, index) =>
      button([index < 10 && h("kbd", null, (index + 1) % 10), label], null, () => this.editor.relabel(label), {
        style: `--colour:${colourOf(label, labels)}`,
      });
    fill(this.legend, Object.keys(labels).map(chip));
  }
}
