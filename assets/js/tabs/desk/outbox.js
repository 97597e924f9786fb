// Saves and drafts on their way to the server. It decides what to send and what a reply settles, never when to send.

import { newId } from "../../lib/api.js";
import { Shelf } from "../../lib/shelf.js";

const PER_REQUEST = 20; // saves, and as many drafts

export class Outbox {
  #saves; // by id
  #drafts; // by item
  #unsentDrafts = new Set(); // items whose draft the server lacks

  constructor(owner) {
    this.#saves = new Shelf(`${owner}:save`);
    this.#drafts = new Shelf(`${owner}:draft`);
    // An earlier page may have closed before it could send them. The server tells by the stamp which are out of date.
    for (const item of this.draftedItems) if (this.draftOf(item).stamp) this.#unsentDrafts.add(item);
  }

  /** How many saves the server has not confirmed. */
  get size() {
    return this.#saves.keys.length;
  }

  /** Whether the saves would survive the closing of the page. */
  get durable() {
    return this.#saves.durable;
  }

  get draftedItems() {
    return this.#drafts.keys.map(Number);
  }

  hasSave(item) {
    return this.#saves.values.some((save) => save.item === item);
  }

  draftOf(item) {
    return this.#drafts.get(item);
  }

  /** Of all this browser's work on the item that the server may not have yet. */
  stampsOf(item) {
    return [this.draftOf(item), ...this.#saves.values.filter((save) => save.item === item)].map((one) => one?.stamp);
  }

  dropDraft(item) {
    this.#drafts.delete(item);
    this.#unsentDrafts.delete(item);
  }

  addDraft(item, draft) {
    this.#drafts.set(item, draft);
    this.#unsentDrafts.add(item);
  }

  /** The server stores each id once, so the save can be sent any number of times. */
  addSave(item, answer) {
    // Saves are sent in the order of `at`, so it has to grow even when the clock does not.
    const newest = this.#oldestFirst().at(-1)?.at ?? 0;
    const save = { ...answer, id: newId(), item, at: Math.max(Date.now(), newest + 1) };
    this.#saves.set(save.id, save);
    this.dropDraft(item);
    return save;
  }

  /** The saves and drafts for one request. They stay here until `settle` is given a reply. */
  nextBatch() {
    const saves = this.#oldestFirst();
    const leftBehind = saves.slice(PER_REQUEST);
    // A save erases its item's draft on the server, so a newer draft must not get there before it.
    const ready = [...this.#unsentDrafts].filter((item) => !leftBehind.some((save) => save.item === item));
    const drafts = ready.slice(0, PER_REQUEST).map((item) => [item, this.#drafts.get(item)]);
    return { saves: saves.slice(0, PER_REQUEST), drafts: Object.fromEntries(drafts) };
  }

  /** Lets go of what the reply accounts for. Returns the saves that it refused, and those it did not mention. */
  settle(batch, reply) {
    for (const [item, draft] of Object.entries(batch.drafts)) {
      const editedSince = this.#drafts.get(item) !== draft;
      if (!editedSince) this.#unsentDrafts.delete(Number(item));
    }
    const refused = [];
    const unanswered = [];
    for (const save of batch.saves) {
      if (reply.saved.includes(save.id)) {
        this.#saves.delete(save.id);
      } else if (save.id in reply.refused) {
        this.#turnIntoDraft(save);
        refused.push(save);
      } else {
        unanswered.push(save);
      }
    }
    return { refused, unanswered };
  }

  /** The draft stays in this browser, since the server would refuse it too. */
  #turnIntoDraft(save) {
    const savedAgain = this.#saves.values.some((other) => other.item === save.item && other.at > save.at);
    const editedAgain = Boolean(this.#drafts.get(save.item));
    if (!savedAgain && !editedAgain) this.#drafts.set(save.item, save);
    this.#saves.delete(save.id);
  }

  #oldestFirst() {
    return this.#saves.values.sort((a, b) => a.at - b.at);
  }
}
