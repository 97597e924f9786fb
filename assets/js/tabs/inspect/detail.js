// One scored item in full, where its annotation can be corrected.

import { describeVerdict, Editor, showReasoning } from "../../editor/editor.js";
import { call, goTo, newId } from "../../lib/api.js";
import { ask, button, fill, h, reported, toast } from "../../lib/dom.js";
import { listen } from "../../lib/keys.js";

export const OUTCOMES = {
  right_pass: "Right pass",
  located: "Right and located",
  right_fail: "Right, no box to find",
  misplaced: "Right verdict, wrong place",
  false_pass: "False pass",
  false_alarm: "False alarm",
  no_answer: "No answer",
};
const INKS = ["#ff8a8a", "#60a5fa"];

export class Detail {
  tile = null;

  /** `gallery` has `step(by)`, `leave()` and `corrected()`. */
  constructor(labels, gallery) {
    Object.assign(this, { labels, gallery });
    this.editor = new Editor("inspect-editor", () => (this.save.disabled = !this.editor.sheet.changed));
    this.title = h("b", { class: "rm-grow" });
    this.save = button("Save correction", "Enter", () => this.#save(), { class: "rm-primary rm-grow" });
    const step = (by) => this.editor.mayLeave() && gallery.step(by);
    const leave = () => this.editor.mayLeave() && gallery.leave();
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      button("← Gallery", "Esc", leave),
      this.title,
      button("Previous", "←", () => step(-1)),
      button("Next", "→", () => step(1)),
    );
    fill(
      this.editor.footer,
      button("Tags", "G", () => this.#tag()),
      button("Refine", null, () => goTo("refine", { item: this.tile.id })),
      this.save,
    );
    this.root = h("div", { class: "rm-detail", hidden: true }, toolbar, this.editor.root);
    // With a box selected, the arrows and Esc are the editor's.
    const unlessEditing = (run) => (key, event) => {
      const own = this.editor.sheet.box && this.editor.bindings.find(({ keys }) => keys.includes(key));
      return own ? own.run(key, event) : run(key);
    };
    listen(this.root, [
      {
        keys: ["ArrowRight", "ArrowLeft"],
        label: "← →",
        help: "Previous and next item",
        repeats: true,
        run: unlessEditing((key) => step(key === "ArrowRight" ? 1 : -1)),
      },
      { keys: ["Escape"], run: unlessEditing(leave) },
      { keys: ["Enter"], help: "Save the correction", run: () => this.#save() },
      { keys: ["G"], help: "Tag it", run: () => this.#tag() },
      ...this.editor.bindings,
    ]);
  }

  show(tile) {
    this.tile = tile;
    const predictions = tile.predictions.filter(Boolean);
    const overlays = predictions.flatMap(({ boxes, ious, run }, row) =>
      boxes.map(({ bbox, label }, index) => ({
        bbox,
        row,
        colour: INKS[row],
        text: `${run}: ${label ?? ""}${index in ious ? ` IoU ${ious[index].toFixed(2)}` : ""}`,
      })),
    );
    this.editor.open(tile, tile.truth, { labels: this.labels, prediction: predictions[0], overlays });
    this.editor.sheet.select(null);
    this.save.disabled = true;
    fill(this.title, `${tile.id}: ${OUTCOMES[predictions[0].outcome]}`);
    const other =
      predictions[1] &&
      h(
        "p",
        null,
        `${predictions[1].run}: ${describeVerdict(predictions[1])} `,
        button("Why", null, () => showReasoning(predictions[1])),
      );
    const facts = [
      `Truth by ${tile.truth.annotator}`,
      ...Object.entries(tile.meta).map(
        ([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`,
      ),
      ...tile.tags.map((tag) => `#${tag}`),
    ];
    fill(this.editor.header, other, h("p", { class: "rm-muted" }, facts.join(" · ")));
  }

  #save = reported(async () => {
    const [{ sheet }, { tile }] = [this.editor, this];
    if (!sheet.changed) return;
    if (sheet.value.answer === null) return toast("Give a verdict or draw a box first.", true);
    // It was made with this run's prediction in view, and the scores say so.
    await call("review/settle", {
      save: { ...sheet.value, id: newId(), item: tile.pk, shown_run: tile.predictions[0].run },
    });
    sheet.initial = tile.truth = { ...tile.truth, ...sheet.value };
    this.show(tile);
    toast("Saved as the reviewed truth.");
    this.gallery.corrected();
  });

  #tag = reported(async () => {
    const { tile } = this;
    const typed = await ask("Tags to add or remove, with spaces between", tile.tags);
    if (!typed) return;
    const named = typed.split(/[\s,#]+/).filter(Boolean);
    const tags = [
      ...tile.tags.filter((tag) => !named.includes(tag)),
      ...named.filter((tag) => !tile.tags.includes(tag)),
    ];
    await call("inspect/tags", { item: tile.pk, tags });
    tile.tags = tags;
    if (!this.editor.sheet.changed) this.show(tile);
  });
}
