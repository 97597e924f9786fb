// What a piece of work was based on: for each page that has edited an item, the number of its last edit.
// The server refuses work whose stamp does not cover its own. See storage/annotating/stamps.py.

import { newId } from "./api.js";

export const covers = (newer, older) =>
  Object.entries(older ?? {}).every(([page, edits]) => (newer?.[page] ?? -1) >= edits);

/** Whether each has work that the other has missed, so that a person must choose. */
export const conflict = (a, b) => !covers(a, b) && !covers(b, a);

export function merged(stamps) {
  const all = {};
  for (const [page, edits] of stamps.flatMap((stamp) => Object.entries(stamp ?? {}))) {
    all[page] = Math.max(all[page] ?? 0, edits);
  }
  return all;
}

export class Stamper {
  #page = newId();
  #edits = 0;

  /** The stamp of an edit that was made with all of these in view. */
  after(...stamps) {
    this.#edits += 1;
    return merged([...stamps, { [this.#page]: this.#edits }]);
  }
}
