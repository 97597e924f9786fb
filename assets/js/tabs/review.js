// The Review tab: everybody's answers on one image, disagreements first.

import { Editor } from "../editor/editor.js";
import { Reviewing } from "../editor/reviewing.js";
import { describeRevision, showRevisions } from "../editor/verdicts.js";
import { call } from "../lib/api.js";
import { ask, button, fill, h, joined, markRow, reported, searchBox, select, toast, whenShown } from "../lib/dom.js";
import { listen } from "../lib/keys.js";

const REASONS = {
  verdicts_differ: "Verdicts differ",
  boxes_differ: "Boxes differ",
  skipped: "Skipped",
  returned: "Sent back",
  none: "",
};
// One for each person. The dashes tell their boxes apart where colours do not.
const INKS = [
  { colour: "#22d3ee", dash: "9 4" },
  { colour: "#a3e635", dash: "2 4" },
  { colour: "#f0abfc", dash: "12 3 2 3" },
  { colour: "#fdba74", dash: "1 3" },
];
const SCOPES = [
  ["attention", "Needs a decision"],
  ["unreviewed", "Not reviewed"],
  ["reviewed", "Reviewed"],
  ["gold", "Gold"],
];

const inkOf = (row) => INKS[row % INKS.length];

function overlaysOf({ annotator, boxes }, row) {
  return boxes.map(({ bbox, label, suggested }) => {
    const text = joined(" ", `${annotator}:`, label, suggested && "(suggested)");
    return { bbox, ...inkOf(row), row, text };
  });
}

class Review {
  #query = { scope: "attention", search: "", page: 0 };
  #items = [];
  #case = null; // the item on display, with its revisions
  #basis = null; // the revision that the editor started from
  #wanted = null; // the item asked for last, so that a late reply about another is ignored
  #saving = false;

  constructor(root, me) {
    this.editor = new Editor("review-editor", () => this.reviewing.keep());
    this.reviewing = new Reviewing("review", me.owner, this.editor);
    this.list = h("ul", { class: "rm-worklist" });
    this.count = h("span", { class: "rm-count" });
    this.gold = h("input", { type: "checkbox" });
    this.empty = h("div", { class: "rm-empty", hidden: true });
    this.body = h("div", { class: "rm-review", hidden: true }, this.list, this.editor.root);
    const settle = reported(() => this.#settle());
    const showHelp = listen(root, [
      ...this.reviewing.bindings,
      { keys: ["Enter"], help: "Make this the truth, and go on", run: settle },
      {
        keys: ["J", "K"],
        label: "J, K",
        help: "Next and previous item",
        run: (key) => this.#step(key === "J" ? 1 : -1),
      },
      { keys: ["U"], help: "Use the next annotator's answer", run: () => this.#useNext() },
      { keys: ["S"], help: "Send back the answer in use", run: reported(() => this.#sendBackUsed()) },
      { keys: ["G"], help: "Make it gold, or not", run: () => this.gold.click() },
      {
        keys: ["V"],
        help: "Every revision",
        run: () => this.#case && showRevisions(this.#case.revisions, this.editor),
      },
      ...this.editor.bindings,
    ]);
    const change = (changes) => this.#turnTo({ page: 0, ...changes });
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      select("Show", SCOPES, (scope) => change({ scope })),
      searchBox((search) => change({ search })),
      h("span", { class: "rm-grow" }),
      this.count,
      button("Keys", "?", showHelp, { class: "rm-keys" }),
    );
    const gold = h(
      "label",
      { title: "Also show it, unmarked, to annotators, and score them on it" },
      this.gold,
      " Gold",
    );
    fill(
      this.editor.footer,
      gold,
      button("Revisions", "V", () => showRevisions(this.#case.revisions, this.editor)),
      button("Accept", "Enter", this.editor.unlessDoubleClick(settle), { class: "rm-primary rm-grow" }),
    );
    fill(root, toolbar, this.body, this.empty);
    whenShown(root, () => {
      if (!this.editor.sheet.changed) this.#load();
    });
  }

  #turnTo(changes) {
    if (this.editor.item && this.editor.sheet.changed) toast("Your edit is kept, and comes back with its item.");
    return this.#load(changes);
  }

  /** Loads the list, and opens the item at `position` in it. */
  #load = reported(async (changes = {}, position = 0) => {
    const query = { ...this.#query, ...changes };
    this.#query = query;
    const { items, more, waiting } = await call(`review?${new URLSearchParams(query)}`);
    if (query !== this.#query) return; // a newer load has begun
    if (!items.length && query.page) return this.#load({ page: query.page - 1 });
    this.#items = items;
    fill(this.count, `${waiting.toLocaleString()} to decide`);
    this.#drawList(query.page, more);
    this.body.hidden = items.length === 0;
    this.empty.hidden = items.length > 0;
    if (items.length) return this.#open(items[Math.min(position, items.length - 1)].pk);
    this.#case = null;
    this.editor.close();
    const advice =
      query.scope === "attention"
        ? "Disagreements and skips show here. Choose “Not reviewed” to spot-check the rest, or to make gold items."
        : "";
    fill(this.empty, h("h2", null, "Nothing to review here"), h("p", null, advice));
  });

  #drawList(page, more) {
    const row = (item) => {
      const onclick = () => {
        if (this.editor.mayLeave()) this.#open(item.pk);
      };
      const title = joined(" · ", REASONS[item.attention], item.gold && "Gold") || item.id;
      return h(
        "li",
        { "data-pk": item.pk, onclick },
        h("b", null, title),
        h("span", null, item.prompt || item.question),
      );
    };
    const turn = (label, by) => button(label, null, () => this.#turnTo({ page: page + by }));
    const turns = h("div", { class: "rm-row" }, page > 0 && turn("Before", -1), more && turn("More", 1));
    fill(this.list, this.#items.map(row), turns);
  }

  #open = reported(async (pk) => {
    this.#wanted = pk;
    const found = await call(`review/${pk}`);
    if (this.#wanted !== pk) return;
    this.#case = found;
    markRow(this.list, pk);
    const latest = found.revisions.filter((revision) => revision.latest);
    const people = latest.filter(({ kind }) => kind !== "review");
    const overlays = people.flatMap(overlaysOf);
    const review = latest.find(({ kind }) => kind === "review");
    // Where verdicts differ there is no truth and so no default answer, so a hasty Enter settles nothing.
    const agreed = found.truth && people.find(({ kind }) => kind === "answer");
    this.#basis = review ?? agreed;
    this.editor.open(found, this.#basis, { labels: found.labels, prediction: found.prediction, overlays });
    this.gold.checked = found.gold;
    const rows = people.map((revision, row) => this.#personRow(revision, row));
    const reviewed =
      review && h("li", null, h("span", null, h("b", null, review.annotator), ` ${describeRevision(review)}`));
    fill(this.editor.header, this.reviewing.note, h("ul", { class: "rm-people" }, rows, reviewed));
    this.reviewing.resume();
  });

  #personRow(revision, row) {
    const sendBack = reported(() => this.#sendBack(revision.annotator));
    return h(
      "li",
      { style: `--colour:${inkOf(row).colour}` },
      h("span", { title: revision.explanation }, h("b", null, revision.annotator), ` ${describeRevision(revision)}`),
      revision.kind === "answer" && button("Use", null, () => this.#use(revision)),
      revision.kind !== "returned" && button("Send back", null, sendBack),
    );
  }

  get #position() {
    return this.#items.findIndex(({ pk }) => pk === this.#case?.pk);
  }

  #step(by) {
    const next = this.#items[this.#position + by];
    if (next && this.editor.mayLeave()) this.#open(next.pk);
  }

  #use(revision) {
    this.#basis = revision;
    this.editor.sheet.adopt(revision);
  }

  #useNext() {
    const answers = this.#case?.revisions.filter(({ latest, kind }) => latest && kind === "answer") ?? [];
    if (answers.length) this.#use(answers[(answers.indexOf(this.#basis) + 1) % answers.length]);
  }

  async #settle() {
    const { editor } = this;
    if (this.#saving || !editor.hasAnswer("Use somebody's answer (U), or give your own.")) return;
    const position = this.#position;
    const { pk } = this.#case;
    this.#saving = true;
    try {
      const blind = Boolean(this.#basis?.blind) && !editor.sheet.changed;
      const isSaved = await this.reviewing.settle(this.#basis?.shown_run, { blind, gold: this.gold.checked });
      if (!isSaved) return await this.#open(pk);
      const staysListed = ["reviewed", "gold"].includes(this.#query.scope);
      await this.#load({}, staysListed ? position + 1 : position);
    } finally {
      this.#saving = false;
    }
  }

  #sendBackUsed() {
    if (this.#case && this.#basis?.kind === "answer") return this.#sendBack(this.#basis.annotator);
    toast("Choose whose answer with U first.");
  }

  async #sendBack(annotator) {
    const { pk, stamp } = this.#case;
    const comment = await ask(`What should ${annotator} change?`);
    if (comment === null) return;
    try {
      await call("review/return", { item: pk, annotator, comment, stamp });
    } catch (error) {
      await this.#open(pk); // it may have changed meanwhile
      throw error;
    }
    toast(`Sent back to ${annotator}.`);
    await this.#load({}, this.#position);
  }
}

export const mount = async (root) => new Review(root, await call("me"));
