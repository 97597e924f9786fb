// A map that is copied to the browser's storage at every change, so that it outlives the page.

/** Each entry has its own storage key, so that two tabs never overwrite each other. */
export class Shelf {
  #memory = new Map(); // the only copy, where storage is full or switched off

  constructor(prefix) {
    this.prefix = `redmark:${prefix}:`;
    this.durable = true; // until storage fails once
    this.#attempt(() => {
      const storageKeys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
      // Each is attempted alone, so that an unreadable entry does not hide the rest.
      for (const storageKey of storageKeys) this.#attempt(() => this.#load(storageKey));
    });
  }

  #load(storageKey) {
    const key = storageKey.slice(this.prefix.length);
    this.#memory.set(key, JSON.parse(localStorage.getItem(storageKey)));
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
