// An annotator's queue, kept in step with the server, and when the outbox is sent. It draws nothing.

import { call, newId } from "../../lib/api.js";
import { Shelf } from "../../lib/shelf.js";
import { conflict, covers, merged, Stamper } from "../../lib/stamps.js";
import { Outbox } from "./outbox.js";

const DEPTH = 4; // the item on display, and three ready behind it
const MAX_HELD = 16; // the server's limit on the items of one page
const DRAFT_MS = 700; // edits within this time share a request
const RETRY_MS = 1000;
const EMPTY_MS = 2000; // how often an empty queue asks for items
const PREDICTION_MS = 600; // how often missing predictions are asked for
const REFRESH_MS = 1800; // how often cards are checked for other changes
const RENEW_MS = 15000; // how often leases are renewed
const IDLE_MS = 5 * 60000; // after this, leases are left to run out

export class Session {
  queue = []; // cards: an item with its prediction, and this person's revisions and draft
  progress = null;
  problem = null; // why the last request failed
  searchProblem = ""; // why the view's search cannot be read
  view = {}; // the order and the filter
  askedForItems = false; // whether the last reply was to a request for items
  #deskId = newId();
  #preferences;
  #opened = false; // whether this page has taken over the work of the page before it
  #timer = null;
  #dueAt = Infinity;
  #syncing = false;
  #syncAgain = false; // a sync fell due while another was in flight
  #refreshing = false;
  #refreshedAt = 0;
  #wasWatched = true;
  #stamper = new Stamper();
  #viewChanges = 0;
  #activeAt = Date.now();

  /**
   * `listener` has `changed()`, `predicted(card)`, `overtaken(card)`, `deleted(card)`, `refused(save, cause)`,
   * `watching()`, `onDisplay()` and `isBusy()`.
   */
  constructor(me, listener) {
    this.owner = me.owner;
    this.labels = me.labels;
    this.listener = listener;
    this.outbox = new Outbox(me.owner);
    this.#preferences = new Shelf(`${me.owner}:desk`);
    this.view = this.#preferences.get("view") ?? {};
    if (me.role === "annotator") delete this.view.finished; // the server allows that view only to reviewers
    this.#followPage();
    setInterval(() => this.#tick(), PREDICTION_MS);
  }

  #followPage() {
    for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => this.#noteActivity(), true);
    addEventListener("pagehide", () => this.#close());
    addEventListener("pageshow", (event) => {
      if (event.persisted) this.soon(0);
    });
    document.addEventListener("visibilitychange", () => this.soon(0));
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

  /** This browser's, unless the server has work that it missed. */
  draftOf(card) {
    const own = this.outbox.draftOf(card.pk);
    return own && covers(own.stamp, card.stamp) ? own : card.draft;
  }

  /** An edit from this browser that competes with newer work. The person must choose: `keepDraft` or `dropRival`. */
  rivalOf(card) {
    const own = this.outbox.draftOf(card.pk);
    return own && conflict(own.stamp, card.stamp) ? own : null;
  }

  dropRival(card) {
    this.outbox.dropDraft(card.pk);
  }

  #hasWork(card) {
    return Boolean(this.draftOf(card) || this.rivalOf(card));
  }

  #stamped(card, answer) {
    return { ...answer, stamp: this.#stamper.after(card.stamp, ...this.outbox.stampsOf(card.pk)) };
  }

  /** This browser's draft is of no more use once newer work has been built on it. */
  #dropIfSuperseded(card) {
    const own = this.outbox.draftOf(card.pk);
    if (own && !covers(own.stamp, card.stamp) && covers(card.stamp, own.stamp)) this.outbox.dropDraft(card.pk);
  }

  keepDraft(card, draft) {
    this.outbox.addDraft(card.pk, this.#stamped(card, draft));
    this.soon(DRAFT_MS);
  }

  /** The save is safe from here on: it is sent until the server says that it has it. */
  submit(card, answer) {
    const save = this.outbox.addSave(card.pk, this.#stamped(card, answer));
    card.stamp = save.stamp;
    card.draft = null;
    card.revisions.push({ ...save, created_at: save.at / 1000 });
    this.queue = this.queue.filter(({ pk }) => pk !== card.pk);
    requestAnimationFrame(() => this.soon(0)); // the next item is painted first
    this.soon(100); // a hidden page gets no animation frames
  }

  putFirst(card) {
    this.queue = [card, ...this.queue.filter(({ pk }) => pk !== card.pk)];
  }

  putNext(card) {
    const others = this.queue.filter(({ pk }) => pk !== card.pk);
    this.queue = others.toSpliced(others[0] === this.listener.onDisplay() ? 1 : 0, 0, card);
  }

  setView(view) {
    this.view = view;
    this.#preferences.set("view", view);
    this.queue = this.queue.filter((card) => this.#hasWork(card));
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
    else if (this.#wasWatched && !this.queue.length) this.soon(EMPTY_MS);
    else if (this.#wasWatched && !this.#isIdle) this.soon(RENEW_MS);
    this.listener.changed();
  }

  /** One request and its reply. Returns whether the server accounted for every save that was sent. */
  async #exchange() {
    const opening = !this.#opened;
    const held = opening ? [...this.outbox.draftedItems, ...this.#heldBeforeReload()] : this.#queuedItems;
    this.#wasWatched = Boolean(this.listener.watching());
    // Somebody who is not looking at the desk holds no items. They get them back later, if those are still free.
    const wanted = this.#wasWatched ? { held: [...new Set(held)].slice(0, MAX_HELD), opening } : { closing: true };
    const request = this.#request(wanted);
    const viewChanges = this.#viewChanges;
    const reply = await call("desk/sync", { owner: this.owner, request });

    this.problem = null;
    this.askedForItems = !request.closing;
    this.progress = reply.progress;
    this.labels = reply.labels;
    this.searchProblem = reply.search_problem;
    const { refused, unanswered } = this.outbox.settle(request, reply);
    for (const save of refused) this.listener.refused(save, reply.refused[save.id]);
    // Items for an old view are ignored. Only an opening request brings unfinished work back, so that is repeated.
    if (viewChanges === this.#viewChanges && !request.closing) {
      this.#restock(request, reply);
      this.#opened = true;
    }
    if (reply.overtaken.length) this.refresh();
    return unanswered.length === 0;
  }

  #request(fields) {
    return { desk: this.#deskId, ...this.outbox.nextBatch(), view: this.view, depth: DEPTH, ...fields };
  }

  /** An item with a draft stays even when its lease has gone to somebody else, so that no work is thrown away. */
  #restock(request, reply) {
    for (const card of reply.cards) this.#dropIfSuperseded(card);
    const stays = (card) => reply.holding.includes(card.pk) || this.#hasWork(card);
    const addedSinceRequest = (card) => !request.held.includes(card.pk);
    const kept = this.queue.filter((card) => addedSinceRequest(card) || stays(card));
    const isNew = (card) => !this.outbox.hasSave(card.pk) && !kept.some(({ pk }) => pk === card.pk);
    const added = reply.cards.filter(stays).filter(isNew);
    const sentBack = added.filter((card) => card.revisions.at(-1)?.kind === "returned");
    const others = added.filter((card) => !sentBack.includes(card));
    this.queue = [...kept.slice(0, 1), ...sentBack, ...kept.slice(1), ...others];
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

  #tick() {
    const isWatched = Boolean(this.listener.watching());
    if (isWatched !== this.#wasWatched && !this.problem) this.soon(0);
    const awaitsPrediction = this.queue.some((card) => !card.prediction && !card.blind);
    const isDue = Math.abs(Date.now() - this.#refreshedAt) >= REFRESH_MS && !this.#isIdle;
    if (isWatched && !this.problem && (awaitsPrediction || isDue)) this.refresh();
  }

  /** Brings the cards up to date. Each is matched by its key, never by what is on display when the reply comes. */
  async refresh() {
    const cards = [...new Set([this.listener.onDisplay(), ...this.queue])].filter(Boolean);
    if (!cards.length || this.#refreshing) return;
    this.#refreshing = true;
    this.#refreshedAt = Date.now();
    const reply = await call("desk/cards", { items: cards.map(({ pk }) => pk) }).catch(() => null);
    this.#refreshing = false;
    if (!reply) return;
    for (const card of cards.filter(({ pk }) => !reply.some((fresh) => fresh.pk === pk))) this.#forget(card);
    for (const fresh of reply) {
      for (const card of cards.filter(({ pk }) => pk === fresh.pk)) {
        this.#takePrediction(card, fresh);
        this.#takeNewerWork(card, fresh);
      }
    }
  }

  #forget(deleted) {
    this.outbox.dropDraft(deleted.pk);
    this.queue = this.queue.filter((card) => card !== deleted);
    this.listener.deleted(deleted);
    this.soon(0);
  }

  /** What somebody has begun to look at is not taken away or swapped. */
  #takePrediction(card, { prediction, blind }) {
    if (card.prediction && card === this.listener.onDisplay()) return;
    const isNew = prediction && prediction.run !== card.prediction?.run;
    Object.assign(card, { prediction, blind });
    if (isNew) this.listener.predicted(card);
  }

  #takeNewerWork(card, fresh) {
    const known = merged([card.stamp, ...this.outbox.stampsOf(card.pk)]);
    if (covers(known, fresh.stamp) || this.outbox.hasSave(card.pk)) return; // a save will be told so itself
    if (card === this.listener.onDisplay() && this.listener.isBusy()) return; // or the next letters would be keys
    this.takeWork(card, fresh);
    this.listener.overtaken(card);
    this.soon(0);
  }

  /** Gives a card the server's view of this person's work on it. */
  takeWork(card, { stamp, draft, revisions, prompt, question, prediction }) {
    if (prompt !== card.prompt || question !== card.question) Object.assign(card, { prompt, question, prediction });
    Object.assign(card, { stamp, draft, revisions });
    this.#dropIfSuperseded(card);
  }
}
