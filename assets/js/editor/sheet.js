// One answer as it is being edited, with its undo history. It knows nothing of the page.

const blank = { answer: null, boxes: [], explanation: "" };
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export const answerOf = (judgement) =>
  structuredClone({
    answer: judgement?.answer ?? null,
    boxes: judgement?.boxes ?? [],
    explanation: judgement?.explanation ?? "",
  });

/** The verifier's explanation stays its own: it never becomes the annotator's. */
export function startFrom(prediction) {
  if (prediction?.answer == null) return answerOf(blank);
  return answerOf({ answer: prediction.answer, boxes: prediction.boxes.map((box) => ({ ...box, origin: "kept" })) });
}

export class Sheet {
  #past = [];
  #future = [];
  #gesture = null;
  #putAside = []; // the boxes that a pass cleared

  /** `labels` maps each label to its usual action. `onchange` is given false if only the selection changed. */
  constructor(value, { labels, predicted = [], onchange = () => {} }) {
    this.value = answerOf(value);
    this.labels = labels;
    this.predicted = predicted;
    this.onchange = onchange;
    this.initial = this.value;
    this.selected = this.value.boxes.length ? 0 : null;
  }

  get box() {
    return this.value.boxes[this.selected] ?? null;
  }

  get changed() {
    return !same(this.value, this.initial);
  }

  get touched() {
    return this.#past.length + this.#future.length > 0;
  }

  /** Edits that share a `gesture` in a row are undone as one. */
  edit(change, gesture = null) {
    const next = structuredClone(this.value);
    const { selected } = this;
    change(next);
    if (next.boxes.length) next.answer = false; // so a pass with boxes cannot exist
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
    if (this.value.boxes.length) this.#putAside = this.value.boxes;
    this.#setVerdict(true, []);
  }

  /** Brings back the boxes that a pass cleared. */
  fail() {
    if (this.value.answer !== false) this.#setVerdict(false, structuredClone(this.#putAside));
  }

  failWhole() {
    this.#setVerdict(false, []);
  }

  #setVerdict(answer, boxes) {
    this.edit((next) => {
      Object.assign(next, { answer, boxes });
      this.selected = boxes.length ? 0 : null;
    });
  }

  add(bbox, label, gesture) {
    this.edit((next) => {
      next.boxes.push({ bbox, label, action: this.labels[label] });
      this.selected = next.boxes.length - 1;
    }, gesture);
  }

  update(fields, gesture = null) {
    if (this.box) this.edit((next) => Object.assign(next.boxes[this.selected], fields), gesture);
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
    this.update({ label, action: this.labels[label], note: kept("note"), fix: kept("fix") });
  }

  /** With the last box gone it could be a pass or an error of the whole image, so the verdict is open again. */
  remove() {
    if (!this.box) return;
    this.edit((next) => {
      next.boxes.splice(this.selected, 1);
      if (!next.boxes.length) next.answer = null;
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
