// The desk's routes for one annotator. It follows `sync` in storage/annotating/desk.py, without leases.

import { covers } from "../../assets/js/lib/stamps.js";

const MAX_SAVES = 100;
const MAX_HELD = 16;

export class FakeServer {
  stored = []; // saves, in the order in which they landed
  drafts = new Map();
  stamps = new Map();
  predictions = new Map();
  #items;

  constructor(itemCount) {
    this.#items = Array.from({ length: itemCount }, (_, index) => index + 1);
  }

  /** Returns the reply's status and body. */
  handle(path, body) {
    if (path === "desk/cards") return { status: 200, body: body.items.map((pk) => this.card(pk)) };
    const { saves, held = [] } = body.request;
    if (saves.length > MAX_SAVES || held.length > MAX_HELD) return { status: 400, body: { error: "Too many." } };
    return { status: 200, body: this.#sync(body.request) };
  }

  card(pk) {
    return {
      pk,
      blind: false,
      prediction: this.predictions.get(pk) ?? null,
      revisions: this.stored.filter((save) => save.item === pk),
      draft: this.drafts.get(pk) ?? null,
      stamp: this.stamps.get(pk) ?? {},
    };
  }

  #sync({ saves, drafts, held = [], depth, view, opening, closing }) {
    const { saved, refused } = this.#storeSaves(saves);
    const overtaken = this.#storeDrafts(drafts);
    const wanted = opening ? [...new Set([...held, ...this.drafts.keys()])] : held;
    const holding = closing ? [] : this.#handOut(wanted, depth, view);
    const fresh = opening ? [...new Set([...wanted, ...holding])] : holding.filter((pk) => !held.includes(pk));
    const done = new Set(this.stored.map((save) => save.item)).size;
    const progress = { done, open: this.#items.length - done };
    return { saved, refused, overtaken, holding, cards: fresh.map((pk) => this.card(pk)), progress, labels: [] };
  }

  /** A save whose explanation starts with "bad" is refused, as one with a box outside its image would be. */
  #storeSaves(saves) {
    const saved = [];
    const refused = {};
    for (const save of saves) {
      if (this.stored.some(({ id }) => id === save.id)) {
        saved.push(save.id);
        continue;
      }
      if (save.explanation.startsWith("bad") || !covers(save.stamp, this.stamps.get(save.item))) {
        refused[save.id] = "The annotation is refused.";
        continue;
      }
      this.stored.push(save);
      this.stamps.set(save.item, save.stamp);
      this.drafts.delete(save.item);
      saved.push(save.id);
    }
    return { saved, refused };
  }

  #storeDrafts(drafts) {
    const overtaken = [];
    for (const [key, draft] of Object.entries(drafts)) {
      const pk = Number(key);
      if (covers(draft.stamp, this.stamps.get(pk))) {
        this.drafts.set(pk, draft);
        this.stamps.set(pk, draft.stamp);
      } else {
        overtaken.push(pk);
      }
    }
    return overtaken;
  }

  /** The "random" order is the import order backwards, so that a test can tell the two apart. */
  #handOut(held, depth, view) {
    const open = this.#items.filter((pk) => !this.stored.some((save) => save.item === pk));
    if (view.order === "random") open.reverse();
    const kept = held.filter((pk) => open.includes(pk));
    return [...new Set([...kept, ...open])].slice(0, Math.max(depth, kept.length));
  }
}
