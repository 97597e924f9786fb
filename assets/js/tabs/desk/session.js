// An annotator's queue, drafts and outbox, kept in step with the server. It knows nothing of the page.

import { call, newId } from "../../lib/api.js";
import { Shelf } from "./shelf.js";

const DEPTH = 4; // the item on display, and three ready behind it
const [DRAFT_MS, RETRY_MS, EMPTY_MS, PREDICTION_MS, RENEW_MS] = [700, 1000, 2000, 600, 15000];
const IDLE_MS = 5 * 60000; // after this, leases are left to run out

export class Session {
  queue = [];
  progress = null;
  problem = null;
  view = {};
  asked = false; // whether the last reply was to a request for items
  #desk = newId();
  #opened = false;
  #unsent = new Set(); // items whose draft the server lacks
  #timer = null;
  #dueAt = Infinity;
  #syncing = false;
  #again = false;
  #viewCount = 0;
  #activeAt = Date.now();

  /** `listener` has `changed()`, `predicted(card)`, `refused(save, cause)` and `watching()`. */
  constructor(me, listener) {
    Object.assign(this, { owner: me.owner, labels: me.labels, listener });
    this.outbox = new Shelf(`${me.owner}:save`);
    this.drafts = new Shelf(`${me.owner}:draft`);
    this.notes = new Shelf(`${me.owner}:desk`);
    this.view = this.notes.get("view") ?? {};
    if (me.role === "annotator") delete this.view.finished;
    for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => this.#touch(), true);
    addEventListener("pagehide", () => this.#close());
    document.addEventListener("visibilitychange", () => document.hidden || this.soon(0));
    addEventListener("pageshow", (event) => event.persisted && this.soon(0));
    // With working storage nothing can be lost, so only its absence is worth a warning.
    addEventListener(
      "beforeunload",
      (event) => this.outbox.keys.length && !this.outbox.durable && event.preventDefault(),
    );
    setInterval(() => this.#pollPredictions(), PREDICTION_MS);
  }

  #touch() {
    if (Date.now() - this.#activeAt > IDLE_MS) this.soon(0);
    this.#activeAt = Date.now();
  }

  draftOf(card) {
    return this.drafts.get(card.pk) ?? card.draft;
  }

  keepDraft(card, draft) {
    this.drafts.set(card.pk, draft);
    this.#unsent.add(card.pk);
    this.soon(DRAFT_MS);
  }

  /** The save is safe from here on: it is sent until the server says that it has it, under an id that lands once. */
  submit(card, answer) {
    const save = { ...answer, id: newId(), item: card.pk, at: Date.now() };
    this.outbox.set(save.id, save);
    this.drafts.delete(card.pk);
    this.#unsent.delete(card.pk);
    card.draft = null;
    card.revisions.push({ ...save, created_at: save.at / 1000 });
    this.queue = this.queue.filter(({ pk }) => pk !== card.pk);
    requestAnimationFrame(() => this.soon(0)); // the next item is painted first
    this.soon(100);
  }

  setView(view) {
    this.view = view;
    this.notes.set("view", view);
    this.queue = this.queue.filter((card) => this.draftOf(card));
    this.#viewCount++;
    this.soon(0);
  }

  soon(ms) {
    if (Date.now() + ms >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = Date.now() + ms;
    this.#timer = setTimeout(() => this.#sync(), ms);
  }

  #request(more) {
    const saves = this.outbox.values.sort((a, b) => a.at - b.at).slice(0, 20);
    const drafts = Object.fromEntries([...this.#unsent].slice(0, 20).map((pk) => [pk, this.drafts.get(pk)]));
    // A page that is not showing the desk must not take items from the same person's page that is.
    const depth = this.listener.watching() ? DEPTH : 0;
    return { desk: this.#desk, saves, drafts, view: this.view, depth, ...more };
  }

  async #sync() {
    this.#dueAt = Infinity;
    if (this.#syncing) return void (this.#again = true);
    [this.#syncing, this.#again] = [true, false];
    const opening = !this.#opened;
    const resumed = opening
      ? [...this.drafts.keys.map(Number), ...this.#heldBeforeReload()]
      : this.queue.map(({ pk }) => pk);
    const [request, viewCount] = [
      this.#request({ held: [...new Set(resumed)].slice(0, 16), opening }),
      this.#viewCount,
    ];
    try {
      const reply = await call("desk/sync", { owner: this.owner, request });
      [this.problem, this.#opened, this.asked] = [null, true, request.depth > 0];
      this.#settle(request, reply);
      if (viewCount === this.#viewCount) this.#restock(request, reply);
    } catch (error) {
      this.problem = error;
    }
    this.#syncing = false;
    if (this.problem) this.soon(RETRY_MS);
    else if (this.#again || this.outbox.keys.length) this.soon(0);
    else if (Date.now() - this.#activeAt < IDLE_MS || !this.queue.length)
      this.soon(this.queue.length ? RENEW_MS : EMPTY_MS);
    this.listener.changed();
  }

  #settle(request, reply) {
    Object.assign(this, { progress: reply.progress, labels: reply.labels });
    for (const [pk, draft] of Object.entries(request.drafts))
      if (this.drafts.get(pk) === draft) this.#unsent.delete(Number(pk));
    for (const save of request.saves) {
      if (save.id in reply.refused) {
        this.drafts.set(save.item, save);
        this.listener.refused(save, reply.refused[save.id]);
      }
      this.outbox.delete(save.id);
    }
  }

  /** An item with a draft stays even when its lease has gone to somebody else: the work is theirs to finish. */
  #restock(request, reply) {
    const stays = (card) => reply.holding.includes(card.pk) || this.draftOf(card);
    const saving = new Set(this.outbox.values.map(({ item }) => item));
    const kept = this.queue.filter((card) => !request.held.includes(card.pk) || stays(card));
    const fresh = reply.cards.filter(
      (card) => stays(card) && !saving.has(card.pk) && !kept.some(({ pk }) => pk === card.pk),
    );
    this.queue = [...kept, ...fresh];
  }

  #heldBeforeReload() {
    try {
      return JSON.parse(sessionStorage.getItem(`redmark:${this.owner}:held`)) ?? [];
    } catch {
      return [];
    }
  }

  /** Hands the leases back at once, so that nobody waits for them to run out. */
  #close() {
    call("desk/sync", { owner: this.owner, request: this.#request({ closing: true }) }, { keepalive: true }).catch(
      () => {},
    );
    if (this.outbox.durable)
      sessionStorage.setItem(`redmark:${this.owner}:held`, JSON.stringify(this.queue.map(({ pk }) => pk)));
  }

  /** A late prediction is matched to its item by key, never by what is on display. */
  async #pollPredictions() {
    const waiting = this.queue.filter((card) => !card.prediction && !card.blind);
    if (!waiting.length || this.problem || this.polling || !this.listener.watching()) return;
    this.polling = true;
    const cards = await call("desk/cards", { items: waiting.map(({ pk }) => pk) }).catch(() => []);
    this.polling = false;
    for (const { pk, prediction } of cards.filter((card) => card.prediction)) {
      const card = waiting.find((other) => other.pk === pk);
      card.prediction = prediction;
      this.listener.predicted(card);
    }
  }
}
