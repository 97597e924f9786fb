// One item in full: its history and every run's prediction, with its annotation open to correction.

import { Editor } from "../editor/editor.js";
import { Reviewing } from "../editor/reviewing.js";
import { describeRevision, describeVerdict, showReasoning, showRevisions } from "../editor/verdicts.js";
import { call, goTo } from "../lib/api.js";
import { ask, button, fill, h, joined, reported, toast } from "../lib/dom.js";
import { listen } from "../lib/keys.js";
import { tagsIn } from "./actions.js";
import { editItem, metaLines } from "./editing.js";
import { OUTCOMES } from "./tile.js";

const INKS = ["#ff8a8a", "#60a5fa", "#fbbf24", "#c084fc"];

export const fetchItem = (id) => call(`library/item?${new URLSearchParams({ item: id })}`);

function overlaysOf({ boxes, ious, run }, row) {
  return boxes.map(({ bbox, label }, index) => {
    const overlap = index in ious ? ` IoU ${ious[index].toFixed(2)}` : "";
    return { bbox, row, colour: INKS[row % INKS.length], text: `${run}: ${label ?? ""}${overlap}` };
  });
}

function describeItem({ truth, meta, tags, state }) {
  return joined(
    " · ",
    state,
    truth && `truth by ${truth.annotator}`,
    ...tags.map((tag) => `#${tag}`),
    ...metaLines(meta),
  );
}

/** Its places in the old prompt mean nothing in the new one. */
function withoutWords({ answer = null, boxes = [], explanation = "" }) {
  return { answer, explanation, claims: [], boxes: boxes.map(({ span: _, ...box }) => box) };
}

export class Detail {
  item = null;
  #runs = []; // those whose boxes are drawn

  /** `around` has `step(by)`, `leave()`, `changed()` and `remove(item)`. */
  constructor(name, me, around) {
    this.around = around;
    this.editor = new Editor(`${name}-editor`, () => {
      this.#drawSave();
      this.reviewing.keep();
    });
    this.reviewing = new Reviewing(name, me.owner, this.editor);
    this.title = h("b", { class: "rm-grow" });
    this.save = button("Save correction", "Enter", () => this.#save(), { class: "rm-primary rm-grow" });
    const unlessEdited = (run) => (by) => this.editor.mayLeave() && run(by);
    const step = unlessEdited(around.step);
    const leave = unlessEdited(around.leave);
    const edit = unlessEdited(() => editItem(this.item, (item) => this.#changed(item)));
    const history = () => showRevisions(this.item.revisions, this.editor, this.#earlierNotes());
    const isAdmin = me.role === "admin";
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      button("← Gallery", "Esc", leave),
      this.title,
      isAdmin && button("Edit prompt and meta", null, edit),
      button("History", "V", history),
      button(
        "Find similar",
        null,
        unlessEdited(() => goTo("library", { like: this.item.id })),
      ),
      isAdmin && button("Delete item", null, () => around.remove(this.item)),
      button("Previous", "←", () => step(-1)),
      button("Next", "→", () => step(1)),
    );
    fill(
      this.editor.footer,
      button("Tags", "G", () => this.#tag()),
      button("Refine", null, () => goTo("refine", { item: this.item.id })),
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
      { keys: ["V"], help: "This item's revisions", run: history },
      ...this.editor.bindings,
    ]);
  }

  /** With no `runs`, it shows the prediction that the desk does. */
  show(item, runs = []) {
    this.item = item;
    this.#runs = runs;
    const [prediction] = this.#drawn;
    this.editor.open(item, item.truth, {
      labels: item.labels,
      prediction,
      overlays: this.#drawn.flatMap(overlaysOf),
      pending: "No verifier has seen this one.",
    });
    this.editor.sheet.select(null);
    fill(this.title, joined(": ", item.id, OUTCOMES[prediction?.outcome]));
    this.#drawHeader();
    this.#drawSave();
    this.reviewing.resume();
  }

  get #drawn() {
    const { predictions, prediction } = this.item;
    const runs = this.#runs.length ? this.#runs : [prediction?.run];
    return runs.map((run) => predictions.find((one) => one.run === run)).filter(Boolean);
  }

  #drawSave() {
    this.save.disabled = !this.editor.sheet.changed;
  }

  #drawHeader() {
    const { item } = this;
    const others = item.predictions.filter((one) => one !== this.#drawn[0]);
    fill(
      this.editor.header,
      this.reviewing.note,
      this.#earlierNotes(),
      others.map((prediction) => this.#runNote(prediction)),
      h("p", { class: "rm-muted" }, describeItem(item)),
    );
  }

  #runNote(prediction) {
    const draw = () => {
      this.#runs = [...this.#drawn.map(({ run }) => run), prediction.run];
      this.editor.setPrediction(this.#drawn[0], "", this.#drawn.flatMap(overlaysOf));
      this.#drawHeader();
    };
    const canDraw = prediction.boxes.length > 0 && !this.#drawn.includes(prediction);
    const buttons = [button("Why", null, () => showReasoning(prediction)), canDraw && button("Boxes", null, draw)];
    return h("p", null, `${prediction.run}: ${describeVerdict(prediction)} `, buttons);
  }

  #earlierNotes() {
    return this.item.earlier_prompts.toReversed().map((earlier) => this.#earlierNote(earlier));
  }

  #earlierNote({ prompt, question, annotations, predictions }) {
    const answerRow = (answer) => {
      const use = () => this.editor.sheet.adopt(withoutWords(answer));
      const text = `${answer.annotator}: ${describeRevision(answer)} `;
      return h("p", null, text, answer.answer != null && button("Use for this prompt", null, use));
    };
    const predicted = predictions.map((one) => h("p", { class: "rm-muted" }, `${one.run}: ${describeVerdict(one)}`));
    return h(
      "div",
      { class: "rm-note" },
      `Earlier prompt: ${prompt || question}`,
      annotations.map(answerRow),
      predicted,
    );
  }

  #changed(item) {
    if (this.editor.item?.pk === item.pk) this.show(item, this.#runs);
    this.around.changed();
  }

  #save = reported(async () => {
    const { item } = this;
    if (!this.editor.sheet.changed || !this.editor.hasAnswer("Give a verdict or draw a box first.")) return;
    // It was made with this run's prediction in view, and the scores say so.
    const isSaved = await this.reviewing.settle(this.#drawn[0]?.run);
    this.#changed(await fetchItem(item.id));
    if (isSaved) toast("Saved as the reviewed truth.");
  });

  #tag = reported(async () => {
    const { item } = this;
    const typed = await ask("Tags to add or remove, with commas between", item.tags);
    if (!typed) return;
    const named = item.tags.includes(typed) ? [typed] : tagsIn(typed);
    const amendment = {
      add_tags: named.filter((tag) => !item.tags.includes(tag)),
      remove_tags: named.filter((tag) => item.tags.includes(tag)),
    };
    item.tags = (await call("library/edit", { item: item.pk, amendment })).tags;
    if (this.item === item) this.#drawHeader();
    this.around.changed();
  });
}
