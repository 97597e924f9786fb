// Work that the server may not have yet. It is written to the browser's storage before anything else happens.

/** One storage key an entry, so that two tabs never overwrite each other. */
export class Shelf {
  #memory = new Map(); // all there is, where storage is full or switched off

  constructor(prefix) {
    this.prefix = `redmark:${prefix}:`;
    this.durable = true;
    this.#attempt(() => {
      for (const key of Object.keys(localStorage)) {
        if (key.startsWith(this.prefix))
          this.#memory.set(key.slice(this.prefix.length), JSON.parse(localStorage.getItem(key)));
      }
    });
  }

  #attempt(action) {
    try {
      action();
    } catch {
      this.durable = false;
    }
  }

  get(key) {
    return this.#memory.get(String(key));
  }

  set(key, value) {
    this.#memory.set(String(key), value);
    this.#attempt(() => localStorage.setItem(this.prefix + key, JSON.stringify(value)));
  }

  delete(key) {
    this.#memory.delete(String(key));
    this.#attempt(() => localStorage.removeItem(this.prefix + key));
  }

  get keys() {
    return [...this.#memory.keys()];
  }

  get values() {
    return [...this.#memory.values()];
  }
}
