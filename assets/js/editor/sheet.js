// One answer as it is being edited, with its undo history. It knows nothing of the page.

import { covers, fails, hasWrongClaim, overlaps, sameSpan, wrongWords } from "./spans.js";

const MAX_BOXES = 200;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A person's claim holds or does not, so a model's probability never reaches a save. */
const decided = (claim) => (claim.holds == null ? claim : { ...claim, holds: fails(claim) ? 0 : 1 });

export const answerOf = (judgement) =>
  structuredClone({
    answer: judgement?.answer ?? null,
    boxes: judgement?.boxes ?? [],
    explanation: judgement?.explanation ?? "",
    claims: (judgement?.claims ?? []).map(decided),
  });

/** Only the errors are taken over. The verifier's explanation and its other claims never become the annotator's. */
export function startFrom(prediction) {
  if (prediction?.answer == null) return answerOf(null);
  const boxes = prediction.boxes.map((box) => ({ ...box, origin: "kept" }));
  const claims = prediction.answer ? [] : prediction.claims?.filter(fails);
  return answerOf({ answer: prediction.answer, boxes, claims });
}

/** A box has let go of these words. They stay wrong only if another box has them too. */
function releaseWords(value, span) {
  if (value.boxes.some((box) => sameSpan(box.span, span))) return;
  value.claims = value.claims.filter((claim) => !(fails(claim) && sameSpan(claim.span, span)));
}

/** The words that a new box must be about, since they are the only wrong ones that have none. */
function soleUnboxedWords({ boxes, claims }) {
  const unboxed = claims.filter((claim) => fails(claim) && !boxes.some((box) => overlaps(box.span, claim.span)));
  return unboxed.length === 1 ? unboxed[0].span : null;
}

/** With the last mark gone it could be a pass or an error of the whole image, so the verdict is open again. */
function reopenIfUnmarked(value) {
  if (!value.boxes.length && !value.claims.some(fails)) value.answer = null;
}

export class Sheet {
  #past = [];
  #future = [];
  #gesture = null;
  #unmarked = null; // the value that F left without a verdict
  #putAside = { boxes: [], claims: [] }; // what a pass cleared

  /** `labels` pairs each label with its usual action. `onchange` is given false if only the selection changed. */
  constructor(value, { labels, predicted = [], onchange = () => {} }) {
    this.value = answerOf(value);
    this.labels = new Map(labels);
    this.predicted = predicted;
    this.onchange = onchange;
    this.initial = this.value;
    this.selected = this.value.boxes.length ? 0 : null;
  }

  get box() {
    return this.value.boxes[this.selected] ?? null;
  }

  get isFull() {
    return this.value.boxes.length >= MAX_BOXES;
  }

  get changed() {
    return !same(this.value, this.initial);
  }

  /** Whether it is said to have errors, and none is marked yet. */
  get awaitsMark() {
    return this.value === this.#unmarked;
  }

  get touched() {
    return this.#past.length + this.#future.length > 0;
  }

  /** Edits that share a `gesture` in a row are undone as one. */
  edit(change, gesture = null) {
    const next = structuredClone(this.value);
    const { selected } = this;
    change(next);
    if (next.boxes.length || next.claims.some(fails)) next.answer = false; // so a pass with errors cannot exist
    if (same(next, this.value)) return;
    if (gesture === null || gesture !== this.#gesture) this.#past.push({ value: this.value, selected });
    this.#gesture = gesture;
    this.#future = [];
    this.#become({ value: next, selected: this.selected });
  }

  /** Takes back a gesture that was interrupted, such as a drag that became a pinch. */
  abandon(gesture) {
    if (gesture === this.#gesture) this.#become(this.#past.pop());
    this.#gesture = null;
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push({ value: this.value, selected: this.selected });
    this.#gesture = null;
    this.#become(from.pop());
  }

  #become({ value, selected }) {
    this.value = value;
    this.selected = selected === null || !value.boxes.length ? null : Math.min(selected, value.boxes.length - 1);
    this.onchange(true);
  }

  select(index) {
    this.selected = index;
    this.onchange(false);
  }

  pass() {
    const { boxes, claims } = this.value;
    if (boxes.length || claims.some(fails)) this.#putAside = { boxes, claims };
    this.#setVerdict(true, { boxes: [], claims: claims.filter((claim) => !fails(claim)) });
  }

  /** Brings back the boxes and the wrong words that a pass cleared. With none, the verdict waits for one. */
  fail() {
    const hasMarks = ({ boxes, claims }) => boxes.length > 0 || claims.some(fails);
    if (hasMarks(this.value)) return;
    if (hasMarks(this.#putAside)) return this.#setVerdict(false, structuredClone(this.#putAside));
    this.#setVerdict(null, {}); // false with no marks would say that all of it is wrong
    this.#unmarked = this.value;
    this.onchange(false);
  }

  failWhole() {
    this.#setVerdict(false, { boxes: [], claims: this.value.claims.filter((claim) => !fails(claim)) });
  }

  #setVerdict(answer, marks) {
    this.edit((next) => {
      Object.assign(next, { answer, ...marks });
      this.selected = next.boxes.length ? 0 : null;
    });
  }

  add(bbox, label, gesture) {
    if (this.isFull) return;
    this.edit((next) => {
      const span = soleUnboxedWords(next);
      next.boxes.push({ bbox, label, action: this.labels.get(label), ...(span && { span }) });
      this.selected = next.boxes.length - 1;
    }, gesture);
  }

  update(fields, gesture = null) {
    if (this.box) this.edit((next) => Object.assign(next.boxes[this.selected], fields), gesture);
  }

  /** Moves or resizes the box, after which its place is no longer a guess. */
  place(bbox, gesture) {
    const confirms = this.box?.suggested && !same(bbox, this.box.bbox);
    this.update(confirms ? { bbox, suggested: false } : { bbox }, gesture);
  }

  confirmPlace() {
    if (this.box?.suggested) this.update({ suggested: false });
  }

  /** Links words to the selected box, or with none selected marks them as wrong. A second time takes that back. */
  markWords(span, linksToBox = true) {
    if (this.box && linksToBox) this.#link(sameSpan(this.box.span, span) ? null : span);
    else if (wrongWords(this.value).some((marked) => covers(marked, span))) this.#unmark(span);
    else this.#mark(span);
  }

  /** Marks a claim that has no words of the prompt as wrong, or takes that back. */
  markClaim({ text, kind }) {
    const wasWrong = hasWrongClaim(this.value, text);
    this.edit((next) => {
      next.claims = next.claims.filter((claim) => claim.span || claim.text !== text);
      if (wasWrong) reopenIfUnmarked(next);
      else next.claims.push({ text, kind, holds: 0 });
    });
  }

  #link(span) {
    const before = this.box.span;
    this.edit((next) => {
      next.boxes[this.selected].span = span;
      releaseWords(next, before);
    });
  }

  #mark(span) {
    this.edit((next) => {
      next.claims = [...next.claims.filter((claim) => !covers(span, claim.span)), { span, holds: 0 }];
    });
  }

  #unmark(span) {
    this.edit((next) => {
      next.claims = next.claims.filter((claim) => !(fails(claim) && overlaps(claim.span, span)));
      for (const box of next.boxes) if (overlaps(box.span, span)) box.span = null;
      reopenIfUnmarked(next);
    });
  }

  explain(explanation, gesture) {
    this.edit((next) => Object.assign(next, { explanation }), gesture);
  }

  /** Takes over another judgement's answer, as one step that can be undone. */
  adopt(judgement) {
    this.edit((next) => Object.assign(next, answerOf(judgement)));
  }

  /** The model's note and fix were about the old label. A person's own words stay. */
  relabel(label) {
    const { box } = this;
    if (!box || box.label === label) return;
    const fromModel = Boolean(box.origin) && box.origin !== "drawn";
    const isModelText = (field) => fromModel && this.predicted.some((other) => other[field] === box[field]);
    const kept = (field) => (isModelText(field) ? "" : box[field]);
    this.update({ label, action: this.labels.get(label), note: kept("note"), fix: kept("fix") });
  }

  remove() {
    if (!this.box) return;
    this.edit((next) => {
      const [box] = next.boxes.splice(this.selected, 1);
      releaseWords(next, box.span);
      reopenIfUnmarked(next);
    });
  }

  makeMain() {
    if (!this.box) return;
    this.edit((next) => {
      const [box] = next.boxes.splice(this.selected, 1);
      next.boxes.unshift(box);
      this.selected = 0;
    });
  }
}
