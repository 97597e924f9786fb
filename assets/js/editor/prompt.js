// The prompt beside a stage: which of its words hold, which box they belong to, and the gesture that marks them.

import { fill, h, joined } from "../lib/dom.js";
import {
  fails,
  hasWrongClaim,
  lengthOf,
  overlaps,
  sameSpan,
  stateOf,
  stepped,
  stretchesOf,
  weakestOf,
  wholeWords,
  wordsOf,
  wrongWords,
} from "./spans.js";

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
  #wordlessClaims = []; // such as an item's own questions; each has a `place` past the prompt's end, for the keys
  #isScrolled = false;
  #isPointedAt = false; // more recently than the image
  #litSpan = null;
  #stretches = []; // each with its `element`
  #drawnFrom = null; // as JSON, so that dragging a box does not rebuild the text
  #hoveredBox = null;
  #cursor = null; // the span that the keys have picked
  #weakest = null; // the span that they start from

  /** It shows and edits the sheet that is on `stage`. */
  constructor(stage) {
    this.stage = stage;
    this.text = h("p", { onmousedown: (event) => this.#press(event), onmouseleave: () => stage.light(null) });
    this.wordless = h("ul", { class: "rm-wordless", "aria-label": "Claims with no words of the prompt" });
    const point = (isPointedAt) => () => {
      this.#isPointedAt = isPointedAt;
    };
    const onscroll = () => {
      this.#isScrolled = this.root.scrollTop > 0;
    };
    this.root = h("div", { class: "rm-prompt", onscroll, onpointermove: point(true), onpointerdown: point(true) });
    stage.root.addEventListener("pointermove", point(false));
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
    this.#cursor = null;
    this.#litSpan = null;
    if (this.#isScrolled) this.root.scrollTop = 0; // which forces a layout
    fill(this.root, prompt && this.text, question && h("p", null, question), this.wordless);
  }

  /** `prediction` is null where there is none, or where it must not be seen. */
  draw(prediction) {
    const wrong = wrongWords(this.stage.sheet.value);
    const claims = prediction?.claims ?? [];
    const json = JSON.stringify([wrong, this.stage.sheet.value.claims, claims]);
    if (json !== this.#drawnFrom) {
      this.#drawnFrom = json;
      this.#stretches = stretchesOf(this.#letters.length, wrong, claims).map((stretch, index, all) => ({
        ...stretch,
        element: this.#drawStretch(stretch, all[index + 1]),
      }));
      const elements = this.#stretches.map(({ element }) => element);
      fill(this.text, elements);
      this.#drawWordless([...claims, ...this.stage.sheet.value.claims]);
      this.#weakest = weakestOf(claims)?.span ?? null;
    }
    this.#light();
  }

  /** Scrolls a prompt that is too long to show. Arrows do so only after the pointer was last on it. */
  scrollsWith(key) {
    const { root } = this;
    const page = 0.8 * root.clientHeight;
    const line = this.#isPointedAt ? 24 : 0;
    const pixels = { PageUp: -page, PageDown: page, ArrowUp: -line, ArrowDown: line }[key];
    if (!pixels || root.scrollHeight <= root.clientHeight + 1) return false;
    root.scrollTop += pixels;
    this.#isScrolled = true; // the event may come after the next key
    return true;
  }

  /** Picks the next word or the one before, for `markPicked`. The first press picks the weakest claim's words. */
  pick(step, grows) {
    const places = grows ? this.#words : [...this.#words, ...this.#wordlessClaims.map(({ place }) => place)];
    const from = grows && this.#pickedClaim ? null : this.#cursor;
    this.#cursor = from || !this.#weakest ? stepped(places, from, step, grows) : this.#weakest;
    this.#light();
    this.root.querySelector(".rm-picked")?.scrollIntoView({ block: "nearest" });
  }

  /** With no words picked, it takes those of the weakest claim. */
  markPicked(linksToBox) {
    this.#cursor ??= this.#weakest;
    if (this.#pickedClaim) this.stage.sheet.markClaim(this.#pickedClaim);
    else if (this.#cursor) this.stage.sheet.markWords(this.#cursor, linksToBox);
    else this.pick(1, false);
  }

  get #pickedClaim() {
    return this.#wordlessClaims.find(({ place }) => overlaps(place, this.#cursor));
  }

  #drawWordless(claims) {
    const wordless = claims.filter(({ span, text }) => !span && text);
    const distinct = wordless.filter((claim) => claim === wordless.find(({ text }) => text === claim.text));
    const end = this.#letters.length;
    this.#wordlessClaims = distinct.map((claim, index) => ({ ...claim, place: [end + index, end + index + 1] }));
    const row = (claim) => {
      const attributes = {
        "data-state": hasWrongClaim(this.stage.sheet.value, claim.text) ? "wrong" : stateOf([claim]),
        "data-glyph": true,
        "data-word": JSON.stringify(claim.place),
        title: describeClaim(claim),
        onclick: () => this.stage.readOnly || this.stage.sheet.markClaim(claim),
      };
      return h("li", null, h("span", attributes, claim.text));
    };
    fill(this.wordless, this.#wordlessClaims.map(row));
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
    if (box?.span && !sameSpan(box.span, this.#litSpan))
      requestAnimationFrame(() => this.#scrollTo(this.text.querySelector(".rm-lit")));
    this.#litSpan = box?.span;
    for (const word of this.root.querySelectorAll("[data-word]")) {
      word.classList.toggle("rm-picked", overlaps(this.#cursor, JSON.parse(word.dataset.word)));
    }
  }

  /** Scrolls a long prompt, and never the page. */
  #scrollTo(element) {
    if (!element) return;
    const shown = this.root.getBoundingClientRect();
    const { top, bottom } = element.getBoundingClientRect();
    if (top < shown.top || bottom > shown.bottom) this.root.scrollTop += top - shown.top;
  }

  #press(event) {
    if (event.button !== 0 || this.stage.readOnly) return;
    if (event.detail > 1) event.preventDefault(); // a quick second click is a click, and selects nothing
    if (event.shiftKey) getSelection().removeAllRanges(); // or Shift would extend an old selection
    const { sheet } = this.stage;
    const word = event.target.closest("[data-word]");
    const release = () => {
      if (sheet !== this.stage.sheet || this.stage.readOnly) return;
      const span = this.#takeSelection() ?? (word && JSON.parse(word.dataset.word));
      if (span) sheet.markWords(span, !event.shiftKey);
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
