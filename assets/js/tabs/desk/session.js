// An annotator's queue, kept in step with the server, and when the outbox is sent. It draws nothing.

import { call, newId } from "../../lib/api.js";
import { Outbox } from "./outbox.js";
import { Shelf } from "./shelf.js";

const DEPTH = 4; // the item on display, and three ready behind it
const MAX_HELD = 16; // the server's limit on the items of one page
const DRAFT_MS = 700; // edits within this time share a request
const RETRY_MS = 1000;
const EMPTY_MS = 2000; // how often an empty queue asks for items
const PREDICTION_MS = 600; // how often missing predictions are asked for
const RENEW_MS = 15000; // how often leases are renewed
const IDLE_MS = 5 * 60000; // after this, leases are left to run out

export class Session {
  queue = []; // cards: an item with its prediction, and this person's revisions and draft
  progress = null;
  problem = null; // why the last request failed
  view = {}; // the order and the filter
  askedForItems = false; // whether the last reply was to a request for items
  #deskId = newId();
  #preferences;
  #opened = false; // whether this page has taken over the work of the page before it
  #timer = null;
  #dueAt = Infinity;
  #syncing = false;
  #syncAgain = false; // a sync fell due while another was in flight
  #polling = false;
  #viewChanges = 0;
  #activeAt = Date.now();

  /** `listener` has `changed()`, `predicted(card)`, `refused(save, cause)` and `watching()`. */
  constructor(me, listener) {
    this.owner = me.owner;
    this.labels = me.labels;
    this.listener = listener;
    this.outbox = new Outbox(me.owner);
    this.#preferences = new Shelf(`${me.owner}:desk`);
    this.view = this.#preferences.get("view") ?? {};
    if (me.role === "annotator") delete this.view.finished; // the server allows that view only to reviewers
    this.#followPage();
    setInterval(() => this.#pollPredictions(), PREDICTION_MS);
  }

  #followPage() {
    for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => this.#noteActivity(), true);
    addEventListener("pagehide", () => this.#close());
    addEventListener("pageshow", (event) => {
      if (event.persisted) this.soon(0);
    });
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden) this.soon(0);
    });
    // With working storage nothing can be lost, so only its absence is worth a warning.
    addEventListener("beforeunload", (event) => {
      if (this.outbox.size && !this.outbox.durable) event.preventDefault();
    });
  }

  get #isIdle() {
    return Date.now() - this.#activeAt >= IDLE_MS;
  }

  #noteActivity() {
    if (this.#isIdle) this.soon(0);
    this.#activeAt = Date.now();
  }

  draftOf(card) {
    return this.outbox.draftOf(card.pk) ?? card.draft;
  }

  keepDraft(card, draft) {
    this.outbox.addDraft(card.pk, draft);
    this.soon(DRAFT_MS);
  }

  /** The save is safe from here on: it is sent until the server says that it has it. */
  submit(card, answer) {
    const save = this.outbox.addSave(card.pk, answer);
    card.draft = null;
    card.revisions.push({ ...save, created_at: save.at / 1000 });
    this.queue = this.queue.filter(({ pk }) => pk !== card.pk);
    requestAnimationFrame(() => this.soon(0)); // the next item is painted first
    this.soon(100); // a hidden page gets no animation frames
  }

  putFirst(card) {
    this.queue = [card, ...this.queue.filter(({ pk }) => pk !== card.pk)];
  }

  setView(view) {
    this.view = view;
    this.#preferences.set("view", view);
    this.queue = this.queue.filter((card) => this.draftOf(card));
    this.#viewChanges++;
    this.soon(0);
  }

  /** Syncs within `ms`, or earlier if a sync is already due earlier. */
  soon(ms) {
    if (Date.now() + ms >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = Date.now() + ms;
    this.#timer = setTimeout(() => this.#sync(), ms);
  }

  /** Only one runs at a time, so replies are handled in the order of their requests. */
  async #sync() {
    this.#dueAt = Infinity;
    if (this.#syncing) {
      this.#syncAgain = true;
      return;
    }
    this.#syncing = true;
    this.#syncAgain = false;
    let allAnswered = false;
    try {
      allAnswered = await this.#exchange();
    } catch (error) {
      this.problem = error;
    }
    this.#syncing = false;

    if (!allAnswered) this.soon(RETRY_MS);
    else if (this.#syncAgain || this.outbox.size) this.soon(0);
    else if (!this.queue.length) this.soon(EMPTY_MS);
    else if (!this.#isIdle) this.soon(RENEW_MS);
    this.listener.changed();
  }

  /** One request and its reply. Returns whether the server accounted for every save that was sent. */
  async #exchange() {
    const opening = !this.#opened;
    const held = opening ? [...this.outbox.draftedItems, ...this.#heldBeforeReload()] : this.#queuedItems;
    const request = this.#request({ held: [...new Set(held)].slice(0, MAX_HELD), opening });
    const viewChanges = this.#viewChanges;
    const reply = await call("desk/sync", { owner: this.owner, request });

    this.problem = null;
    this.askedForItems = request.depth > 0;
    this.progress = reply.progress;
    this.labels = reply.labels;
    const { refused, unanswered } = this.outbox.settle(request, reply);
    for (const save of refused) this.listener.refused(save, reply.refused[save.id]);
    // Items for an old view are ignored. Only an opening request brings unfinished work back, so that is repeated.
    if (viewChanges === this.#viewChanges) {
      this.#restock(request, reply);
      this.#opened = true;
    }
    return unanswered.length === 0;
  }

  #request(fields) {
    // A page that is not showing the desk must not take items from the same person's page that is.
    const depth = this.listener.watching() ? DEPTH : 0;
    return { desk: this.#deskId, ...this.outbox.nextBatch(), view: this.view, depth, ...fields };
  }

  /** An item with a draft stays even when its lease has gone to somebody else, so that no work is thrown away. */
  #restock(request, reply) {
    const stays = (card) => reply.holding.includes(card.pk) || this.draftOf(card);
    const addedSinceRequest = (card) => !request.held.includes(card.pk);
    const kept = this.queue.filter((card) => addedSinceRequest(card) || stays(card));
    const isNew = (card) => !this.outbox.hasSave(card.pk) && !kept.some(({ pk }) => pk === card.pk);
    this.queue = [...kept, ...reply.cards.filter(stays).filter(isNew)];
  }

  get #queuedItems() {
    return this.queue.map(({ pk }) => pk);
  }

  get #heldKey() {
    return `redmark:${this.owner}:held`;
  }

  #heldBeforeReload() {
    try {
      return JSON.parse(sessionStorage.getItem(this.#heldKey)) ?? [];
    } catch {
      return [];
    }
  }

  /** Hands the leases back at once, so that nobody waits for them to run out. */
  #close() {
    const request = this.#request({ closing: true });
    // The page may not live to see the reply, so the saves stay in the outbox for the next page to settle.
    call("desk/sync", { owner: this.owner, request }, { keepalive: true }).catch(() => {});
    if (this.outbox.durable) sessionStorage.setItem(this.#heldKey, JSON.stringify(this.#queuedItems));
  }

  /** A late prediction is matched to its item by key, never by what is on display. */
  async #pollPredictions() {
    const waiting = this.queue.filter((card) => !card.prediction && !card.blind);
    if (!waiting.length || this.problem || this.#polling || !this.listener.watching()) return;
    this.#polling = true;
    const cards = await call("desk/cards", { items: waiting.map(({ pk }) => pk) }).catch(() => []);
    this.#polling = false;
    for (const { pk, prediction } of cards.filter((card) => card.prediction)) {
      const card = waiting.find((other) => other.pk === pk);
      card.prediction = prediction;
      this.listener.predicted(card);
    }
  }
}
