// The Annotate tab.

import { Editor } from "../editor/editor.js";
import { describeRevision, showRevisions } from "../editor/revisions.js";
import { startFrom } from "../editor/sheet.js";
import { call, currentView, goTo, sleep } from "../lib/api.js";
import {
  ask,
  button,
  clock,
  dialog,
  fill,
  h,
  isShown,
  reported,
  searchBox,
  select,
  toast,
  whenShown,
} from "../lib/dom.js";
import { listen } from "../lib/keys.js";
import { Session } from "./desk/session.js";

const SKIP_REASONS = ["The prompt is ambiguous", "I cannot tell", "The image is unsuitable"];
const LONGEST_PAUSE_MS = 60000; // more than this between two actions is a break, not work

class Desk {
  card = null; // on display
  #revisit = null; // an earlier item, shown in front of the queue
  #trail = []; // earlier items, oldest first; those from before this visit have only a `pk`
  #shownRun = null;
  #seconds = 0;
  #lastAction = 0;

  constructor(root, me) {
    Object.assign(this, { root, me });
    this.editor = new Editor("editor", () => this.session.keepDraft(this.card, this.#answer()));
    // A link to another tab shows this one for a moment first.
    const meant = () => ["", "annotate"].includes(currentView().tab) || navigator.userActivation?.hasBeenActive;
    this.session = new Session(me, {
      changed: () => this.#update(),
      predicted: (card) => this.#predicted(card),
      refused: (save, cause) => this.#reopen(save.item).then(() => toast(`Not saved. ${cause}`, true)),
      watching: () => isShown(root) && !document.hidden && meant(),
    });
    this.#layOut(listen(root, this.#bindings));
    whenShown(root, () => this.session.soon(0));
    this.session.soon(0);
    call("desk/history").then(
      (rows) => this.#trail.unshift(...rows.map(({ pk }) => ({ pk })).reverse()),
      () => {},
    );
  }

  get #bindings() {
    const onItem = (run) => () => (this.card ? run() : false);
    return [
      { keys: ["Enter", "Ctrl+Enter"], help: "Save, and show the next item", run: onItem(() => this.#submit()) },
      { keys: ["S"], help: "Skip, with a reason", run: onItem(() => this.#skip()) },
      { keys: ["B"], help: "Back to the item before", run: reported(() => this.#back()) },
      {
        keys: ["V"],
        help: "This item's revisions",
        run: onItem(() => showRevisions(this.card.revisions, this.editor)),
      },
      { keys: ["L"], help: "List your recent items", run: reported(() => this.#showHistory()) },
      { keys: ["G"], help: "The guidelines", run: reported(() => this.#showGuidelines()) },
      ...this.editor.bindings,
    ];
  }

  #layOut(showHelp) {
    const { view } = this.session;
    const change = (changes) => {
      this.session.setView({ ...this.session.view, ...changes });
      this.#update();
    };
    const order = select(
      "Order",
      [
        ["import", "In import order"],
        ["random", "At random"],
        ["uncertain", "Least certain first"],
      ],
      (value) => change({ order: value }),
    );
    const predicted = select(
      "Filter",
      [
        ["any", "Any prediction"],
        ["fail", "Predicted to fail"],
        ["pass", "Predicted to pass"],
        ["none", "No answer yet"],
      ],
      (value) => change({ predicted: value }),
    );
    const pool = select(
      "Items",
      [
        ["", "To do"],
        ["all", "Also finished ones"],
      ],
      (value) => change({ finished: Boolean(value) }),
    );
    const search = searchBox((value) => change({ search: value }));
    [order.value, predicted.value, pool.value, search.value] = [
      view.order ?? "import",
      view.predicted ?? "any",
      view.finished ? "all" : "",
      view.search ?? "",
    ];
    this.count = h("span", { class: "rm-count" });
    this.meter = h("progress", { "aria-label": "Items done" });
    this.saving = h("span", { class: "rm-saving", role: "status" });
    this.empty = h(
      "div",
      { class: "rm-empty", ondragover: (event) => event.preventDefault(), ondrop: (event) => this.#drop(event) },
      "Opening…",
    );
    const tools = [
      button(
        "Recent",
        "L",
        reported(() => this.#showHistory()),
      ),
      button(
        "Guidelines",
        "G",
        reported(() => this.#showGuidelines()),
      ),
      button("Keys", "?", showHelp, { class: "rm-keys" }),
    ];
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      order,
      predicted,
      this.me.role !== "annotator" && pool,
      search,
      h("span", { class: "rm-grow" }),
      this.meter,
      this.count,
      this.saving,
      tools,
    );
    const steps = [
      button(
        "Back",
        "B",
        reported(() => this.#back()),
      ),
      button("Skip", "S", () => this.#skip()),
    ];
    fill(
      this.editor.footer,
      steps,
      button("Save", "Enter", () => this.#submit(), { class: "rm-primary rm-grow" }),
    );
    this.editor.root.hidden = true;
    fill(this.root, toolbar, this.editor.root, this.empty);
  }

  #update() {
    const { session } = this;
    const card = this.#revisit ?? session.queue[0] ?? null;
    if (card !== this.card) this.#open(card);
    for (const next of session.queue.slice(1, 4)) this.editor.stage.prefetch(next);

    const unsaved = session.outbox.size;
    const { problem, progress } = session;
    const waiting = unsaved ? `${unsaved} not saved yet` : problem ? "" : "All saved";
    this.saving.className = `rm-saving ${problem ? "rm-problem" : ""}`;
    fill(
      this.saving,
      [waiting, problem && (problem.status ? problem.message : "Reconnecting…")].filter(Boolean).join(". "),
    );
    this.saving.dataset.unsaved = unsaved;
    if (progress) {
      Object.assign(this.meter, { max: progress.done + progress.open || 1, value: progress.done });
      fill(this.count, `${progress.done.toLocaleString()} of ${(progress.done + progress.open).toLocaleString()}`);
    }
    if (!card) this.#explainEmpty();
  }

  #open(card) {
    this.card = card;
    [this.editor.root.hidden, this.empty.hidden] = [!card, Boolean(card)];
    if (!card) return this.editor.close();
    const draft = this.session.draftOf(card);
    const earlier = draft ?? card.revisions.findLast(({ answer }) => answer != null);
    this.#shownRun = earlier?.shown_run ?? card.prediction?.run ?? null;
    [this.#seconds, this.#lastAction] = [earlier?.seconds ?? 0, performance.now()];
    const pending = card.blind
      ? "No prediction is shown for this item."
      : "The verifier has not seen this one yet. You need not wait for it.";
    this.editor.open(card, earlier ?? startFrom(card.prediction), {
      labels: this.session.labels,
      prediction: card.prediction,
      pending,
    });
    const last = card.revisions.at(-1);
    const leave = this.#revisit && button("To the queue", null, () => this.#leaveRevisit());
    const revisions = last && button("Revisions", "V", () => showRevisions(card.revisions, this.editor));
    const said =
      last && (last.kind === "returned" ? `This was ${describeRevision(last)}` : `You said: ${describeRevision(last)}`);
    fill(
      this.editor.header,
      (said || draft) &&
        h("div", { class: "rm-note" }, h("p", null, said, draft && " Your unsaved draft is back."), revisions, leave),
    );
  }

  #predicted(card) {
    if (card !== this.card) return;
    const untouched =
      !this.editor.sheet.touched && !this.editor.stage.busy && !this.session.draftOf(card) && !card.revisions.length;
    if (untouched && !this.editor.root.contains(document.activeElement)) this.#open(card);
    else {
      this.#shownRun ??= card.prediction.run;
      this.editor.setPrediction(card.prediction);
    }
  }

  #answer() {
    const now = performance.now();
    this.#seconds += Math.min(now - this.#lastAction, LONGEST_PAUSE_MS) / 1000;
    this.#lastAction = now;
    return { ...this.editor.sheet.value, shown_run: this.#shownRun, seconds: Math.round(this.#seconds * 100) / 100 };
  }

  #submit() {
    const { editor, card } = this;
    if (!editor.ready || editor.stage.busy) return;
    if (editor.sheet.value.answer === null)
      return toast("Give a verdict first: T if it matches, a box if it does not, or W if all of it is wrong.", true);
    const unchanged = this.#revisit && card.revisions.at(-1)?.kind === "answer" && !this.session.draftOf(card);
    if (unchanged) this.#leaveRevisit();
    else this.#finish(card, { kind: "answer", ...this.#answer() });
  }

  async #skip() {
    const { card } = this;
    const comment = await ask("Why skip it? A reviewer will read this.", SKIP_REASONS);
    if (comment !== null)
      this.#finish(card, { ...this.#answer(), kind: "skip", comment, answer: null, boxes: [], explanation: "" });
  }

  #finish(card, answer) {
    this.session.submit(card, answer);
    if (!this.#revisit) this.#trail = [...this.#trail.filter(({ pk }) => pk !== card.pk), card].slice(-200);
    this.#leaveRevisit();
  }

  /** An unsaved correction comes up again next, so that it is not left behind as a draft. */
  #leaveRevisit(next = null) {
    const [left, { session }] = [this.#revisit, this];
    if (left && session.draftOf(left)) session.putFirst(left);
    this.#revisit = next;
    this.#update();
  }

  async #back() {
    const at = this.#trail.findIndex(({ pk }) => pk === this.#revisit?.pk);
    const before = this.#trail[(at < 0 ? this.#trail.length : at) - 1];
    if (before) await this.#reopen(before.pk);
    else toast("There is nothing before this.");
  }

  async #reopen(pk) {
    const known = this.#trail.find((card) => card.pk === pk) ?? { pk };
    if (!known.image) Object.assign(known, (await call("desk/cards", { items: [pk] }))[0]);
    this.#leaveRevisit(known);
  }

  async #showHistory() {
    const open = (pk) =>
      reported(() => {
        box.close();
        return this.#reopen(pk);
      });
    const verdict = ({ kind, answer }) => (kind === "skip" ? "skipped" : answer ? "matches" : "has errors");
    const row = (item) =>
      h(
        "li",
        null,
        h("span", null, `${clock(item.created_at)} · ${verdict(item)} · ${item.prompt || item.question}`),
        button("Open", null, open(item.pk)),
      );
    const rows = await call("desk/history");
    const box = dialog(
      "Your recent items",
      rows.length ? h("ul", { class: "rm-listing" }, rows.map(row)) : "You have not saved any yet.",
    );
  }

  async #showGuidelines() {
    const { guidelines } = await call("me");
    dialog("Guidelines", h("pre", null, guidelines || "There are none yet. An admin writes them on the Team tab."));
  }

  #explainEmpty() {
    const { progress, problem, view, outbox, askedForItems } = this.session;
    const filtered = (view.predicted ?? "any") !== "any" || view.search;
    const isAdmin = this.me.role === "admin";
    let [title, advice, actions] = ["Waiting for the next item…", "", []];
    if (problem || !askedForItems || outbox.size)
      advice = problem ? "Your work is kept in this browser, and is sent as soon as the server is back." : "";
    else if (!progress.open && !progress.done) {
      [title, advice] = [
        "This workspace is empty",
        isAdmin ? "Drop images here, with their prompts or without." : "An admin adds items on the Data tab.",
      ];
      const examples = reported(() => call("desk/examples", {}).then(() => this.session.soon(0)));
      actions = isAdmin
        ? [
            button("Drop in your images", null, () => goTo("data")),
            button("Try the examples", null, examples, { class: "rm-primary" }),
          ]
        : [];
    } else if (filtered) [title, advice] = ["Nothing matches", "No item that is open to you passes this filter."];
    else {
      [title, advice] = progress.open
        ? ["Nothing is left for you", "The open items are with other annotators, or need another person's answer."]
        : ["All done", "Every item has its answers."];
      actions = isAdmin
        ? [
            button("Inspect the verifier", null, () => goTo("inspect")),
            button("Export on the Data tab", null, () => goTo("data"), { class: "rm-primary" }),
          ]
        : [];
    }
    if (this.empty.dataset.state !== (this.empty.dataset.state = title + advice))
      fill(this.empty, h("h2", null, title), h("p", null, advice), h("div", { class: "rm-row" }, actions));
  }

  /** Hands the files to the Data tab's own upload, which shows how they were read. */
  async #drop(event) {
    event.preventDefault();
    const { files } = event.dataTransfer;
    if (this.me.role !== "admin" || !files.length) return;
    goTo("data");
    for (let tries = 0; tries < 50; tries++) {
      await sleep(100);
      const input = document.querySelector("#import-files input[type=file]");
      if (input) return Object.assign(input, { files }).dispatchEvent(new Event("change", { bubbles: true }));
    }
  }
}

export async function mount(root) {
  for (;;) {
    const me = await call("me").catch(() => sleep(1000));
    if (me) return new Desk(root, me);
  }
}
