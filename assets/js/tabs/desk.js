// The Annotate tab.

import { Editor } from "../editor/editor.js";
import { answerOf, startFrom } from "../editor/sheet.js";
import { describeRevision, showRevisions } from "../editor/verdicts.js";
import { call, currentView, sleep } from "../lib/api.js";
import { ask, button, clearToast, clock, dialog, fill, h, isShown, reported, toast, whenShown } from "../lib/dom.js";
import { listen } from "../lib/keys.js";
import { EmptyDesk } from "./desk/empty.js";
import { Session } from "./desk/session.js";
import { Toolbar } from "./desk/toolbar.js";

const SKIP_REASONS = ["The prompt is ambiguous", "I cannot tell", "The image is unsuitable"];
const LONGEST_PAUSE_MS = 60000; // more than this between two actions is a break, not work
const TRAIL_LENGTH = 200;

function describeWork({ kind, answer }) {
  if (kind === "skip") return "skipped";
  return answer ? "matches" : "has errors";
}

class Desk {
  card = null; // on display
  #revisit = null; // an earlier item, shown in front of the queue
  #trail = []; // earlier items, oldest first; those from before this visit have only a `pk`
  #shownRun = null; // the run whose prediction was in view for this answer
  #seconds = 0; // spent on the item on display
  #lastActionAt = 0;

  constructor(root, me) {
    this.root = root;
    this.me = me;
    this.editor = new Editor("editor", () => this.session.keepDraft(this.card, this.#answer()));
    this.session = new Session(me, {
      changed: () => this.#update(),
      predicted: (card) => this.#predicted(card),
      overtaken: (card) => this.#overtaken(card),
      deleted: (card) => this.#deleted(card),
      refused: (save, cause) => this.#refused(save, cause),
      onDisplay: () => this.card,
      isBusy: () => this.editor.stage.busy || this.editor.panel.root.contains(document.activeElement),
      watching: () => this.#isWatched(),
    });
    this.editor.objects.upcoming = () => this.session.queue.filter((card) => card !== this.card).slice(0, 3);
    this.#layOut(listen(root, this.#bindings));
    whenShown(root, () => this.session.soon(0));
    this.session.soon(0);
    this.#loadTrail();
  }

  #isWatched() {
    if (!isShown(this.root) || document.hidden) return false;
    // A link to another tab shows this one for a moment first, which must not take any items.
    return ["", "annotate"].includes(currentView().tab) || navigator.userActivation?.hasBeenActive;
  }

  async #loadTrail() {
    const newestFirst = await call("desk/history").catch(() => []);
    this.#trail.unshift(...newestFirst.map(({ pk }) => ({ pk })).reverse());
  }

  get #bindings() {
    const onItem = (run) => () => (this.card ? run() : false);
    return [
      { keys: ["Enter", "Ctrl+Enter"], help: "Save, and show the next item", run: onItem(() => this.#submit()) },
      { keys: ["S"], help: "Skip, with a reason", run: onItem(() => this.#skip()) },
      { keys: ["B"], help: "Back to the item before", run: () => this.#back() },
      {
        keys: ["V"],
        help: "This item's revisions",
        run: onItem(() => showRevisions(this.card.revisions, this.editor)),
      },
      { keys: ["L"], help: "List your recent items", run: () => this.#showHistory() },
      { keys: ["G"], help: "The guidelines", run: () => this.#showGuidelines() },
      { keys: ["K", "U"], run: (key) => (this.#rival ? this.#choose(key === "U") : false) },
      ...this.editor.bindings,
    ];
  }

  #layOut(showHelp) {
    const { editor, session, me } = this;
    const changeView = (changes) => {
      session.setView({ ...session.view, ...changes });
      this.#update();
    };
    this.toolbar = new Toolbar(me.role, session.view, changeView, [
      button("Recent", "L", () => this.#showHistory()),
      button("Guidelines", "G", () => this.#showGuidelines()),
      button("Keys", "?", showHelp, { class: "rm-keys" }),
    ]);
    this.empty = new EmptyDesk(session, me.role === "admin");
    fill(
      editor.footer,
      button("Back", "B", () => this.#back()),
      button("Skip", "S", () => this.#skip()),
      button(
        "Save",
        "Enter",
        editor.unlessDoubleClick(() => this.#submit()),
        { class: "rm-primary rm-grow" },
      ),
    );
    editor.root.hidden = true;
    fill(this.root, this.toolbar.root, editor.root, this.empty.root);
  }

  #update() {
    const { session } = this;
    const card = this.#revisit ?? session.queue[0] ?? null;
    if (card !== this.card) this.#open(card);
    if (card) this.editor.labels = session.labels;
    for (const next of session.queue.slice(1, 4)) this.editor.stage.prefetch(next);
    this.toolbar.draw(session);
    if (!card) this.empty.draw();
  }

  #open(card) {
    this.card = card;
    this.editor.root.hidden = !card;
    this.empty.root.hidden = Boolean(card);
    if (!card) return this.editor.close();
    const draft = this.session.draftOf(card);
    const isSkipped = card.revisions.at(-1)?.kind === "skip";
    const earlier = draft ?? (isSkipped ? null : card.revisions.findLast(({ answer }) => answer != null));
    this.#shownRun = earlier?.shown_run ?? card.prediction?.run ?? null;
    this.#seconds = earlier?.seconds ?? 0;
    this.#lastActionAt = performance.now();
    const pending = card.blind
      ? "No prediction is shown for this item."
      : "The verifier has not seen this one yet. You need not wait for it.";
    this.editor.open(card, earlier ?? startFrom(card.prediction), {
      labels: this.session.labels,
      prediction: card.prediction,
      pending,
    });
    this.editor.locked = Boolean(this.#rival);
    fill(this.editor.header, this.#rival ? this.#conflictNote() : this.#earlierWorkNote(card, draft));
  }

  get #rival() {
    return this.card && this.session.rivalOf(this.card);
  }

  #conflictNote() {
    const last = this.card.revisions.at(-1);
    const newer = last?.kind === "returned" ? `This was ${describeRevision(last)}` : "Newer work on this item is shown";
    const text = `${newer}. Your edit from here (${describeRevision(this.#rival)}) was not saved.`;
    const keep = button("Keep the newer", "K", () => this.#choose(false));
    const use = button("Use mine", "U", () => this.#choose(true));
    return h("div", { class: "rm-note rm-conflict", role: "alert" }, h("p", null, text), keep, use);
  }

  #choose(usesOwn) {
    const rival = this.#rival;
    if (!usesOwn) this.session.dropRival(this.card);
    else this.session.keepDraft(this.card, { ...answerOf(rival), shown_run: rival.shown_run, seconds: rival.seconds });
    this.#open(this.card);
    clearToast();
    this.session.soon(0);
  }

  #overtaken(card) {
    if (card !== this.card) return;
    this.#open(card);
    if (!this.#rival) toast("This item was changed elsewhere, and now shows that work.");
  }

  #deleted(card) {
    if (card === this.card) toast("That item has been deleted.");
    if (card === this.#revisit) this.#revisit = null;
    this.#trail = this.#trail.filter(({ pk }) => pk !== card.pk);
    this.#update();
  }

  /** The item comes back as the server has it, with the refused answer as a draft or a rival. */
  #refused = reported(async (save, cause) => {
    toast(`Your answer to an earlier item was not saved. ${cause} That item comes back next.`, true);
    const [fresh] = await call("desk/cards", { items: [save.item] });
    if (!fresh) {
      this.session.outbox.dropDraft(save.item);
      return toast("An item that you answered has been deleted, so that answer was not saved.");
    }
    const card = this.#trail.find(({ pk, image }) => pk === save.item && image) ?? fresh;
    this.session.takeWork(card, fresh);
    if (card === this.card) this.#open(card);
    else this.session.putNext(card); // never in place of the item that somebody is working on
    this.#update();
  });

  #earlierWorkNote(card, draft) {
    const last = card.revisions.at(-1);
    if (!last && !draft) return null;
    const lead = last?.kind === "returned" ? "This was" : "You said:";
    const text = h(
      "p",
      null,
      last && `${lead} ${describeRevision(last).replace(/\.?$/, ".")}`,
      draft && " Your unsaved draft is back.",
    );
    const revisions = last && button("Revisions", "V", () => showRevisions(card.revisions, this.editor));
    const leave = this.#revisit && button("To the queue", null, () => this.#leaveRevisit());
    return h("div", { class: "rm-note" }, text, revisions, leave);
  }

  /** A late prediction fills in the answer only if the person has not begun on it. */
  #predicted(card) {
    if (card !== this.card) return;
    const { editor } = this;
    const isEditing = editor.sheet.touched || editor.stage.busy || editor.root.contains(document.activeElement);
    const hasEarlierWork = this.session.draftOf(card) || this.#rival || card.revisions.length > 0;
    if (isEditing || hasEarlierWork) {
      this.#shownRun ??= card.prediction.run;
      editor.setPrediction(card.prediction);
    } else {
      this.#open(card);
    }
  }

  /** What is in the editor. Asking for it also brings the time spent up to date. */
  #answer() {
    const now = performance.now();
    this.#seconds += Math.min(now - this.#lastActionAt, LONGEST_PAUSE_MS) / 1000;
    this.#lastActionAt = now;
    return { ...this.editor.sheet.value, shown_run: this.#shownRun, seconds: Math.round(this.#seconds * 100) / 100 };
  }

  #submit() {
    const { editor, card } = this;
    if (this.#rival) return toast("Choose first: keep the newer work (K), or use yours (U).", true);
    if (!editor.hasAnswer()) return;
    const unchanged = this.#revisit && card.revisions.at(-1)?.kind === "answer" && !this.session.draftOf(card);
    if (unchanged) this.#leaveRevisit();
    else this.#finish(card, { kind: "answer", ...this.#answer() });
  }

  async #skip() {
    const { card } = this;
    if (this.#rival) return this.#submit(); // which asks for the choice
    const comment = await ask("Why skip it? A reviewer will read this.", SKIP_REASONS);
    if (comment === null) return;
    this.#finish(card, { ...this.#answer(), ...answerOf(null), kind: "skip", comment });
  }

  #finish(card, answer) {
    this.session.submit(card, answer);
    if (!this.#revisit) this.#trail = [...this.#trail.filter(({ pk }) => pk !== card.pk), card].slice(-TRAIL_LENGTH);
    this.#leaveRevisit();
  }

  /** An unsaved correction comes up again next, so that it is not left behind as a draft. */
  #leaveRevisit(next = null) {
    const left = this.#revisit;
    if (left && (this.session.draftOf(left) || this.session.rivalOf(left))) this.session.putFirst(left);
    this.#revisit = next;
    this.#update();
  }

  #back = reported(async () => {
    const position = this.#trail.findIndex(({ pk }) => pk === this.#revisit?.pk);
    const before = position < 0 ? this.#trail.at(-1) : this.#trail[position - 1];
    if (before) await this.#reopen(before.pk);
    else toast("There is nothing before this.");
  });

  async #reopen(pk) {
    const card = this.#trail.find((earlier) => earlier.pk === pk) ?? { pk };
    if (!card.image) {
      const [loaded] = await call("desk/cards", { items: [pk] });
      if (!loaded) return;
      Object.assign(card, loaded); // in place, so that the trail has it too
    }
    this.#leaveRevisit(card);
    this.session.refresh();
  }

  #showHistory = reported(async () => {
    const open = reported((pk) => {
      box.close();
      return this.#reopen(pk);
    });
    const row = (item) => {
      const summary = `${clock(item.created_at)} · ${describeWork(item)} · ${item.prompt || item.question}`;
      const openButton = button("Open", null, () => open(item.pk));
      return h("li", null, h("span", null, summary), openButton);
    };
    const items = await call("desk/history");
    const content = items.length ? h("ul", { class: "rm-listing" }, items.map(row)) : "You have not saved any yet.";
    const box = dialog("Your recent items", content);
  });

  #showGuidelines = reported(async () => {
    const { guidelines } = await call("me");
    dialog("Guidelines", h("pre", null, guidelines || "There are none yet. An admin writes them on the Team tab."));
  });
}

export async function mount(root) {
  for (;;) {
    const me = await call("me").catch(() => null);
    if (me) return new Desk(root, me);
    await sleep(1000); // the server may be restarting
  }
}
