// The prompt beside a stage: which of its words hold, which box they belong to, and the gesture that marks them.

import { fill, h, joined } from "../lib/dom.js";
import { fails, lengthOf, overlaps, stretchesOf, wholeWords, wordsOf, wrongWords } from "./spans.js";

function describeClaim(claim) {
  const name = claim.kind && claim.kind !== "other" ? `the ${claim.kind}` : "this";
  if (claim.holds == null) return `The verifier did not check ${name}`;
  const chance = `${Math.round(100 * claim.holds)}% that it holds`;
  return `The verifier says that ${name} ${fails(claim) ? "fails" : "holds"} (${chance})`;
}

/** How many code points of `element` come before a point of the page, which may lie outside it. */
function offsetIn(element, node, offset) {
  const range = document.createRange();
  range.selectNodeContents(element);
  const side = range.comparePoint(node, offset);
  if (side < 0) return 0;
  if (side === 0) range.setEnd(node, offset);
  return lengthOf(range.toString());
}

export class Prompt {
  #letters = []; // code points
  #words = [];
  #stretches = []; // each with its `element`
  #drawnFrom = null; // as JSON, so that dragging a box does not rebuild the text
  #hoveredBox = null;

  /** It shows and edits the sheet that is on `stage`. */
  constructor(stage) {
    this.stage = stage;
    this.text = h("p", { onmousedown: (event) => this.#press(event), onmouseleave: () => stage.light(null) });
    this.root = h("div", { class: "rm-prompt" });
    stage.onhover = (index) => {
      this.#hoveredBox = index;
      this.#light();
    };
  }

  /** Takes another item. Its words appear at the next `draw`. */
  show({ prompt, question }) {
    this.#letters = Array.from(prompt ?? "");
    this.#words = wordsOf(prompt ?? "");
    this.#drawnFrom = null;
    this.#hoveredBox = null;
    fill(this.root, prompt && this.text, question && h("p", null, question));
  }

  /** `prediction` is null where there is none, or where it must not be seen. */
  draw(prediction) {
    const wrong = wrongWords(this.stage.sheet.value);
    const claims = prediction?.claims ?? [];
    const json = JSON.stringify([wrong, claims]);
    if (json !== this.#drawnFrom) {
      this.#drawnFrom = json;
      this.#stretches = stretchesOf(this.#letters.length, wrong, claims).map((stretch, index, all) => ({
        ...stretch,
        element: this.#drawStretch(stretch, all[index + 1]),
      }));
      const elements = this.#stretches.map(({ element }) => element);
      fill(this.text, elements);
    }
    this.#light();
  }

  /** The glyph comes from the style sheet, so that the text is exactly the prompt. */
  #drawStretch({ span, state, claims }, next) {
    const attributes = {
      "data-state": state,
      "data-glyph": Boolean(state) && state !== next?.state,
      title: joined("\n", state === "wrong" && "Marked as wrong", ...claims.map(describeClaim)) || null,
      onmouseenter: () => this.stage.light(span),
    };
    return h("span", attributes, this.#drawWords(span));
  }

  #drawWords([start, end]) {
    const textOf = (from, to) => this.#letters.slice(from, to).join("");
    const parts = [];
    let done = start;
    for (const word of this.#words.filter((one) => overlaps(one, [start, end]))) {
      const from = Math.max(word[0], start);
      const to = Math.min(word[1], end);
      parts.push(textOf(done, from), h("span", { "data-word": JSON.stringify(word) }, textOf(from, to)));
      done = to;
    }
    return [parts, textOf(done, end)];
  }

  /** Lights the words of the box under the pointer, or else of the selected one. */
  #light() {
    const { sheet, readOnly } = this.stage;
    const box = sheet?.value.boxes[this.#hoveredBox] ?? (readOnly ? null : sheet?.box);
    for (const { span, element } of this.#stretches) element.classList.toggle("rm-lit", overlaps(box?.span, span));
  }

  #press(event) {
    if (event.button !== 0 || this.stage.readOnly) return;
    if (event.detail > 1) event.preventDefault(); // a quick second click is a click, and selects nothing
    const { sheet } = this.stage;
    const word = event.target.closest("[data-word]");
    const release = () => {
      if (sheet !== this.stage.sheet || this.stage.readOnly) return;
      const span = this.#takeSelection() ?? (word && JSON.parse(word.dataset.word));
      if (span) sheet.markWords(span);
    };
    addEventListener("mouseup", release, { once: true }); // a drag may end outside the prompt
  }

  /** The whole words that are selected, or null. They are no longer selected afterwards. */
  #takeSelection() {
    const selection = getSelection();
    if (selection.isCollapsed) return null;
    const range = selection.getRangeAt(0);
    const start = offsetIn(this.text, range.startContainer, range.startOffset);
    const end = offsetIn(this.text, range.endContainer, range.endOffset);
    selection.removeAllRanges();
    return wholeWords(this.#words, [start, end]);
  }
}
