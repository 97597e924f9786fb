// Boxes that the server's models find: the object under a click, the one in a rough box, or each in turn.

import { call } from "../lib/api.js";
import { toast } from "../lib/dom.js";
import { holdKeysFor } from "../lib/keys.js";
import { Shelf } from "../lib/shelf.js";

const LINGER_MS = 1000; // somebody who only accepts is gone by then, and costs no encoding
const TIMEOUT_MS = 2000;
const preferences = new Shelf("objects");
const same = (a, b) => String(a) === String(b);

export class Objects {
  busy = false; // an answer is on its way, and the sheet must not be saved without it
  upcoming = () => []; // the items that will be shown next
  #choice = null; // the box that was made last: {sheet, position, boxes, index, by}
  #timer = null;

  constructor(editor) {
    this.editor = editor;
  }

  /** Has the server encode the picture on display, and then the next ones. */
  prepare() {
    clearTimeout(this.#timer);
    const ask = () => {
      const { item, stage } = this.editor;
      if (!item || stage.readOnly || document.hidden || !this.editor.root.offsetParent) return;
      const images = [item, ...this.upcoming()].map(({ image }) => image);
      call("objects/prepare", { images }).catch(() => {});
    };
    this.#timer = setTimeout(ask, preferences.get("used") ? LINGER_MS / 4 : LINGER_MS);
  }

  /** A click on the image. `position` is that of the box that was clicked, if it was selected already. */
  click(point, { onBox, position }) {
    if (this.#isOpen("click") && position === this.#choice.position) this.#step(1);
    else if (!onBox) this.#make("click", { point }, "Nothing stands out there. Drag a box instead.");
  }

  /** Boxes one of the detector's objects, and then moves that box on to the next (1) or the one before (-1). */
  cycle(step) {
    if (this.#isOpen("cycle")) this.#step(step);
    else this.#make("cycle", {}, "The detector sees no objects. Shift+D makes a box to move by hand.");
  }

  snap() {
    const { sheet } = this.editor;
    if (!sheet.box) return toast("Select a box first.");
    const { selected } = sheet;
    this.#request({ box: sheet.box.bbox }, "Nothing stands out in that box.", ([tight]) => {
      if (sheet.selected === selected) sheet.place(tight, null);
    });
  }

  /** Whether the selected box is still as this way of choosing left it. */
  #isOpen(by) {
    const choice = this.#choice;
    const { sheet } = this.editor;
    const isSelected = choice?.by === by && choice.sheet === sheet && choice.position === sheet.selected;
    return isSelected && same(sheet.box.bbox, choice.boxes[choice.index]);
  }

  /** The choice is also the sheet's gesture, so all of it is undone at once. */
  #step(step) {
    const choice = this.#choice;
    choice.index = (choice.index + step + choice.boxes.length) % choice.boxes.length;
    choice.sheet.place(choice.boxes[choice.index], choice);
  }

  #make(by, question, ifNone) {
    const { sheet } = this.editor;
    this.#request(question, ifNone, (boxes) => {
      this.#choice = { sheet, boxes, index: 0, by, position: sheet.value.boxes.length };
      this.editor.addBox(boxes[0], this.#choice);
    });
  }

  #request(question, ifNone, use) {
    if (this.busy) return;
    const arrival = this.#find(question, ifNone).then((boxes) => {
      if (boxes) use(boxes);
      return Boolean(boxes);
    });
    holdKeysFor(arrival);
  }

  /** Null where there is nothing to use, or the person has gone on meanwhile. */
  async #find(question, ifNone) {
    const { item, sheet, stage } = this.editor;
    const before = sheet.value;
    preferences.set("used", true);
    this.busy = true;
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const reply = await call("objects/find", { image: item.image, ...question }, { signal }).catch((error) => ({
      problem: error.message,
    }));
    this.busy = false;
    if (this.editor.sheet !== sheet || sheet.value !== before || stage.busy) return null;
    if (reply.boxes?.length) return reply.boxes;
    toast(reply.problem || ifNone);
    return null;
  }
}
