// A round's edits, each with its instruction. What a person types there is stored as they type it.

import { call } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { editPictures } from "./views.js";

const TYPING_MS = 400; // letters within this time share a request

export class Edits {
  root = h("div", { class: "rm-edits" });
  #loop = null;
  #typed = new Map(); // each field that has been changed, with the region of its edit
  #timer = null;
  #storing = Promise.resolve();

  constructor() {
    addEventListener("pagehide", () => this.store());
  }

  /** `image` is the one that the edits are made to. Only a plan's instructions can be changed. */
  draw(loop, edits, image, size, isPlan) {
    this.store();
    this.#loop = loop;
    this.#typed.clear();
    const card = (edit) => h("section", null, editPictures(edit, image, size), this.#field(edit, isPlan));
    fill(this.root, edits.map(card));
  }

  #field(edit, isPlan) {
    const oninput = () => {
      edit.text = field.value; // for when this plan is drawn again
      this.#typed.set(field, edit.region);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.store(), TYPING_MS);
    };
    const attributes = { rows: 3, maxlength: 2000, "aria-label": "Instruction", disabled: !isPlan, oninput };
    const field = h("textarea", attributes, edit.text);
    return field;
  }

  get #instructions() {
    return [...this.#typed].map(([field, region]) => ({ region, text: field.value }));
  }

  /** Sends what is waiting. A failure is silent, because the next request to the loop takes it along. */
  store() {
    if (this.#timer === null) return;
    clearTimeout(this.#timer);
    this.#timer = null;
    const request = [`loops/${this.#loop}`, { instructions: this.#instructions }, { keepalive: true }];
    this.#storing = this.#storing.then(() => call(...request)).catch(() => {});
  }

  /** All that has been typed, for a request that must come after any that is under way. */
  async takeAlong() {
    clearTimeout(this.#timer);
    this.#timer = null;
    await this.#storing;
    return this.#instructions;
  }

  set locked(locked) {
    for (const field of this.root.querySelectorAll("textarea")) field.readOnly = locked;
  }
}
