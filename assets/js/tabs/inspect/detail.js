// One scored item in full, where its annotation can be corrected.

import { Editor } from "../../editor/editor.js";
import { Reviewing } from "../../editor/reviewing.js";
import { describeVerdict, showReasoning } from "../../editor/verdicts.js";
import { call, goTo } from "../../lib/api.js";
import { ask, button, fill, h, reported, toast } from "../../lib/dom.js";
import { listen } from "../../lib/keys.js";
import { OUTCOMES } from "./gallery.js";

const INKS = ["#ff8a8a", "#60a5fa"]; // the run, and the one that it is compared with

function overlaysOf({ boxes, ious, run }, row) {
  return boxes.map(({ bbox, label }, index) => {
    const overlap = index in ious ? ` IoU ${ious[index].toFixed(2)}` : "";
    return { bbox, row, colour: INKS[row], text: `${run}: ${label ?? ""}${overlap}` };
  });
}

function otherRunNote(prediction) {
  const why = button("Why", null, () => showReasoning(prediction));
  return h("p", null, `${prediction.run}: ${describeVerdict(prediction)} `, why);
}

function describeItem({ truth, meta, tags }) {
  const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const fields = Object.entries(meta).map(([key, value]) => `${key}=${asText(value)}`);
  return [`Truth by ${truth.annotator}`, ...fields, ...tags.map((tag) => `#${tag}`)].join(" · ");
}

export class Detail {
  tile = null;

  /** `gallery` has `step(by)`, `leave()` and `corrected()`. */
  constructor(me, gallery) {
    this.labels = me.labels;
    this.gallery = gallery;
    this.editor = new Editor("inspect-editor", () => {
      this.save.disabled = !this.editor.sheet.changed;
      this.reviewing.keep();
    });
    this.reviewing = new Reviewing("inspect", me.owner, this.editor);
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
    const unlessEditing = (run) => (key) => (this.editor.sheet.box ? false : void run(key));
    listen(this.root, [
      ...this.reviewing.bindings,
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
    const overlays = predictions.flatMap(overlaysOf);
    const [prediction, other] = predictions;
    this.editor.open(tile, tile.truth, { labels: this.labels, prediction, overlays });
    this.editor.sheet.select(null);
    this.save.disabled = true;
    fill(this.title, `${tile.id}: ${OUTCOMES[prediction.outcome]}`);
    const about = h("p", { class: "rm-muted" }, describeItem(tile));
    fill(this.editor.header, this.reviewing.note, other && otherRunNote(other), about);
    this.reviewing.resume();
  }

  #save = reported(async () => {
    const { tile } = this;
    const { sheet } = this.editor;
    if (!sheet.changed || !this.editor.hasAnswer("Give a verdict or draw a box first.")) return;
    const answer = sheet.value;
    // It was made with this run's prediction in view, and the scores say so.
    if (await this.reviewing.settle(tile.predictions[0].run)) {
      tile.truth = { ...tile.truth, ...answer };
      toast("Saved as the reviewed truth.");
    } else {
      const { truth, stamp } = await call(`review/${tile.pk}`);
      Object.assign(tile, { truth: truth ?? tile.truth, stamp });
    }
    if (this.tile === tile) this.show(tile);
    this.gallery.corrected();
  });

  #tag = reported(async () => {
    const { tile } = this;
    const typed = await ask("Tags to add or remove, with spaces between", tile.tags);
    if (!typed) return;
    const named = typed.split(/[\s,#]+/).filter(Boolean);
    const kept = tile.tags.filter((tag) => !named.includes(tag));
    const added = named.filter((tag) => !tile.tags.includes(tag));
    const tags = [...kept, ...added];
    await call("inspect/tags", { item: tile.pk, tags });
    tile.tags = tags;
    if (!this.editor.sheet.changed) this.show(tile);
  });
}
