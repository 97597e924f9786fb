// The browser as the desk's session sees it: a clock, storage, page events and a network, all in the test's hands.

import { setImmediate as promisesSettled } from "node:timers/promises";
import { Session } from "../../assets/js/tabs/desk/session.js";

/** As in a browser, the entries are the object's own properties. */
class FakeStorage {
  getItem(key) {
    return this[key] ?? null;
  }

  setItem(key, text) {
    this[key] = text;
  }

  removeItem(key) {
    delete this[key];
  }
}

/** One request. The test decides when it reaches the server, and what becomes of the reply. */
class Exchange {
  open = true; // the page is still waiting for the reply
  #server;
  #reply = null;
  #resolve;
  #reject;

  constructor(server, url, options) {
    this.#server = server;
    this.path = url.slice(url.lastIndexOf("desk/"));
    this.body = JSON.parse(options.body);
    this.request = this.body.request;
    this.keepalive = Boolean(options.keepalive);
    this.response = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /** The server handles it, once. Returns the reply's body, which a test may alter. */
  arrive() {
    this.#reply ??= structuredClone(this.#server.handle(this.path, this.body));
    return this.#reply.body;
  }

  deliver() {
    this.arrive();
    return this.#respond(this.#reply);
  }

  /** The whole request is turned away before the desk's code sees it. */
  refuse(status) {
    return this.#respond({ status, body: { error: `Refused with ${status}.` } });
  }

  disconnect() {
    this.open = false;
    this.#reject(new TypeError("Failed to fetch"));
    return promisesSettled();
  }

  #respond({ status, body }) {
    this.open = false;
    const headers = new Map([["content-type", "application/json"]]);
    this.#resolve({ status, ok: status === 200, headers, text: async () => JSON.stringify(body) });
    return promisesSettled();
  }
}

/** Making one replaces the globals that the session uses, so only the newest one works. */
export class FakeBrowser {
  session = null;
  exchanges = []; // every request so far, from every page
  refusals = []; // the saves that the session reported as refused
  predicted = []; // the cards that it reported a prediction for
  overtaken = []; // the cards that it found newer work on
  watching = true;
  clockError = 0; // milliseconds added to Date.now(); timers ignore it, as real ones do
  localStorage = new FakeStorage();
  sessionStorage = new FakeStorage();
  #now = 1e12;
  #timers = new Set();
  #page = null;

  constructor(server) {
    Date.now = () => this.#now + this.clockError;
    globalThis.setTimeout = (run, ms) => this.#addTimer(run, ms);
    globalThis.setInterval = (run, ms) => this.#addTimer(run, ms, true);
    globalThis.clearTimeout = (timer) => this.#timers.delete(timer);
    globalThis.requestAnimationFrame = (run) => this.#addTimer(run, 16);
    globalThis.addEventListener = (type, listener) => this.#page.addEventListener(type, listener);
    globalThis.document = { hidden: false, addEventListener: globalThis.addEventListener };
    globalThis.fetch = (url, options) => {
      const exchange = new Exchange(server, url, options);
      this.exchanges.push(exchange);
      return exchange.response;
    };
    for (const name of ["localStorage", "sessionStorage"]) {
      const get = () => {
        if (!this[name]) throw new Error("Storage is switched off.");
        return this[name];
      };
      Object.defineProperty(globalThis, name, { get, configurable: true });
    }
  }

  /** Opens the page afresh. Of the page before it, only what it stored is left. */
  load(owner = "workspace:ann") {
    this.#timers.clear();
    for (const exchange of this.exchanges) exchange.open = false;
    this.#page = new EventTarget();
    this.session = new Session(
      { owner, role: "annotator", labels: [] },
      {
        changed: () => {},
        predicted: (card) => this.predicted.push(card),
        refused: (save) => this.refusals.push(save),
        overtaken: (card) => this.overtaken.push(card),
        onDisplay: () => this.session.queue[0],
        isBusy: () => false,
        watching: () => this.watching,
      },
    );
    this.session.soon(0);
    return this.session;
  }

  /** Returns whether the page objected, as it does to `beforeunload` when it wants a warning shown. */
  fire(type) {
    return !this.#page.dispatchEvent(new Event(type, { cancelable: true }));
  }

  get waiting() {
    return this.exchanges.filter((exchange) => exchange.open);
  }

  get syncs() {
    return this.exchanges.filter((exchange) => exchange.path === "desk/sync");
  }

  /** Lets time pass. `network` is given each new request, and by default answers it at once. */
  async run(ms, network = (exchange) => exchange.deliver()) {
    const end = this.#now + ms;
    for (let fired = 0; this.#nextTimer?.at <= end; fired++) {
      if (fired > 1000) throw new Error("The session sends requests without a pause.");
      const known = this.exchanges.length;
      this.#fireNextTimer();
      for (const exchange of this.exchanges.slice(known)) await network(exchange);
    }
    this.#now = end;
  }

  /** Lets time pass until the session calls `path`, and returns that request unanswered. */
  async nextRequest(path = "desk/sync") {
    for (let fired = 0; fired < 1000; fired++) {
      const known = this.exchanges.length;
      this.#fireNextTimer();
      const exchange = this.exchanges[known];
      if (exchange?.path === path) return exchange;
      await exchange?.deliver();
    }
    throw new Error(`The session never called ${path}.`);
  }

  #addTimer(run, ms, repeats = false) {
    const timer = { run, ms, repeats, at: this.#now + ms };
    this.#timers.add(timer);
    return timer;
  }

  get #nextTimer() {
    return [...this.#timers].sort((a, b) => a.at - b.at)[0];
  }

  #fireNextTimer() {
    const timer = this.#nextTimer;
    this.#now = timer.at;
    if (timer.repeats) timer.at += timer.ms;
    else this.#timers.delete(timer);
    timer.run();
  }
}
