// A reviewer's edit of an item's truth, in Review or Inspect. It outlives the page, and never replaces a newer review.

import { call, newId } from "../lib/api.js";
import { button, clearToast, fill, h, toast } from "../lib/dom.js";
import { Shelf } from "../lib/shelf.js";
import { conflict, covers, Stamper } from "../lib/stamps.js";
import { answerOf } from "./sheet.js";
import { describeVerdict } from "./verdicts.js";

const STALE = 409;

export class Reviewing {
  #drafts; // by item: an answer with its `stamp`, and the `id` that it is saved under
  #rival = null; // this reviewer's draft, while it competes with newer work
  #stamper = new Stamper();

  /** The tab calls `keep` at every edit, and puts `note` in the editor's header. */
  constructor(name, owner, editor) {
    this.editor = editor;
    this.#drafts = new Shelf(`${owner}:${name}`);
    this.note = h("div", { class: "rm-note", hidden: true });
  }

  /** Call it once the editor has an item, which has a `stamp`. */
  resume() {
    const { item, sheet } = this.editor;
    const draft = this.#drafts.get(item.pk);
    this.#say();
    this.#rival = draft && conflict(draft.stamp, item.stamp) ? draft : null;
    this.editor.locked = Boolean(this.#rival);
    if (!draft) return;
    if (this.#rival) {
      const text = `It was reviewed, answered or given another prompt meanwhile, and that is shown. Yours: ${describeVerdict(draft)}.`;
      const keep = button("Keep the newer", "K", () => this.#choose(false));
      const use = button("Use mine", "U", () => this.#choose(true));
      this.#say(h("p", null, text), keep, use);
    } else if (covers(item.stamp, draft.stamp)) {
      this.#drafts.delete(item.pk); // it landed, though the reply did not come
    } else {
      sheet.adopt(draft);
      if (sheet.changed) this.#say(h("p", null, "Your unsaved edit is back. Z undoes it."));
    }
  }

  /** They go before the tab's own keys. */
  get bindings() {
    const remind = () => toast("Choose first: keep the newer work (K), or use yours (U).", true);
    const run = (key) => (key === "Enter" ? remind() : this.#choose(key === "U"));
    return [{ keys: ["K", "U", "Enter"], run: (key) => (this.#rival && this.editor.item ? run(key) : false) }];
  }

  #choose(usesOwn) {
    const rival = this.#rival;
    this.#drafts.delete(this.editor.item.pk);
    this.resume();
    clearToast();
    if (usesOwn) this.editor.sheet.adopt(rival);
  }

  #say(...content) {
    fill(this.note, content);
    this.note.classList.toggle("rm-conflict", content.length > 1);
    this.note.hidden = content.length === 0;
  }

  keep() {
    if (this.editor.sheet.changed) this.#draft();
    else this.#drafts.delete(this.editor.item.pk);
  }

  /** The same answer keeps its id, so that saving it again after a lost reply stores it once. */
  #draft() {
    const { item, sheet } = this.editor;
    const last = this.#drafts.get(item.pk);
    const isSame = last && JSON.stringify(answerOf(last)) === JSON.stringify(answerOf(sheet.value));
    if (isSame && covers(last.stamp, item.stamp)) return last;
    const draft = { ...sheet.value, id: newId(), stamp: this.#stamper.after(item.stamp, last?.stamp) };
    this.#drafts.set(item.pk, draft);
    return draft;
  }

  /** Makes the editor's answer the truth. False if somebody was first: then open the item afresh. */
  async settle(shownRun, options = {}) {
    const { item } = this.editor;
    if (this.#rival) return false;
    const draft = this.#draft();
    try {
      await call("review/settle", { save: { ...draft, item: item.pk, shown_run: shownRun }, ...options });
    } catch (error) {
      if (error.status === STALE) return false;
      throw error;
    }
    item.stamp = draft.stamp;
    if (this.#drafts.get(item.pk) === draft) this.#drafts.delete(item.pk);
    return true;
  }
}
