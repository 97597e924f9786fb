// The image with its boxes, and every pointer gesture on them: mouse, pen and touch.

import { fill, h, joined, svg } from "../lib/dom.js";
import { colourOf, drawBox, drawOverlay } from "./drawing.js";
import { boxFrom, clamp, fillsImage, grab, moved, resized } from "./geometry.js";
import { picture } from "./pictures.js";
import { overlaps } from "./spans.js";

const PADDING = 14; // screen pixels, so that a box at the image's edge can still be taken hold of
const REACH = { mouse: 7, pen: 9, touch: 16 }; // how near an edge, in screen pixels, takes hold of it
const SMALLEST_DRAG = 4;
const REFOCUS_MS = 150; // a press this soon after the window gets the focus is the one that gave it
const MAX_ZOOM = 64;
const RIGHT_OR_MIDDLE_BUTTON = 0b110; // of a pointer event's `buttons`
// By the edges that a drag would pull: 0 is the left one, 1 the top, 2 the right and 3 the bottom.
const CURSORS = {
  "": "move",
  0: "ew-resize",
  2: "ew-resize",
  1: "ns-resize",
  3: "ns-resize",
  "0,1": "nwse-resize",
  "2,3": "nwse-resize",
  "2,1": "nesw-resize",
  "0,3": "nesw-resize",
};

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export class Stage {
  sheet = null;
  overlays = [];
  hidden = false;
  readOnly = false;
  drawNext = false; // the next drag draws, even inside a box
  panning = false; // Space is held
  onhover = () => {}; // is given the index of the box under the pointer, or null
  onclick = () => {}; // is given a point of the image, whether it is on a box, and that box's position if it was selected
  #focusedAt = -Infinity;
  #litWords = null; // the span of the prompt whose boxes stand out
  #size = [1, 1]; // of the image, in its own pixels
  #room = [1, 1]; // of the stage, in screen pixels
  #view = { zoom: 1, x: 0, y: 0 }; // relative to the fitted image
  #pointers = new Map(); // where each pressed pointer was last
  #drag = null;
  #image = null;
  #pk = null; // two items may share a picture, and not a zoom

  /** `nextLabel` gives the label for a new box. */
  constructor(name, nextLabel = () => "") {
    this.name = name;
    this.nextLabel = nextLabel;
    this.frame = h("div", { class: "rm-picture" });
    this.boxes = svg("svg", { class: "rm-boxes" });
    this.root = h("div", { class: "rm-stage" }, this.frame, this.boxes);
    this.root.addEventListener("pointerdown", (event) => this.#press(event));
    this.root.addEventListener("pointermove", (event) => this.#move(event));
    for (const type of ["pointerup", "pointercancel"])
      this.root.addEventListener(type, (event) => this.#release(event));
    this.root.addEventListener("pointerleave", () => this.onhover(null));
    this.root.addEventListener("contextmenu", (event) => event.preventDefault());
    this.root.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    addEventListener("focus", () => {
      this.#focusedAt = performance.now();
    });
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width) this.#room = [contentRect.width, contentRect.height];
      this.draw();
    }).observe(this.root);
  }

  get busy() {
    return this.#drag !== null;
  }

  /** The part of the image that is in view, as a box. */
  get visiblePart() {
    return boxFrom([...this.#inImage([0, 0]), ...this.#inImage(this.#room)], this.#size);
  }

  prefetch(item) {
    picture(item, this.name);
  }

  /** Calls `onshown` once the picture is in the page: at once, if it was prefetched. */
  show(item, onshown = () => {}) {
    if (item.image !== this.#image || item.pk !== this.#pk) this.#view = { zoom: 1, x: 0, y: 0 };
    this.#pk = item.pk;
    this.#image = item.image;
    this.#size = [item.width, item.height];
    this.#drag = null;
    this.#litWords = null;
    const { canvas, ready } = picture(item, this.name);
    const put = (content) => {
      if (this.#image !== item.image) return;
      if (this.frame.firstChild !== content) fill(this.frame, content);
      onshown();
    };
    if (canvas) return put(canvas);
    fill(this.frame);
    ready.then(put, (error) => {
      if (this.#image === item.image) fill(this.frame, h("p", { class: "rm-problem" }, error.message));
    });
  }

  /** Where the image is on the stage. `scale` is screen pixels per image pixel. */
  get #placement() {
    const [width, height] = this.#size;
    const [roomWidth, roomHeight] = this.#room;
    const fitted = Math.min((roomWidth - 2 * PADDING) / width, (roomHeight - 2 * PADDING) / height);
    const scale = this.#view.zoom * Math.max(fitted, 1e-3); // a stage that is not laid out yet has no room
    const left = (roomWidth - scale * width) / 2 + this.#view.x;
    const top = (roomHeight - scale * height) / 2 + this.#view.y;
    return { scale, left, top };
  }

  draw() {
    const { scale, left, top } = this.#placement;
    const [width, height] = this.#size.map((side) => side * scale);
    const rendering = scale > 3 ? "pixelated" : "auto";
    const position = `left:${left}px;top:${top}px;width:${width}px;height:${height}px`;
    this.frame.style.cssText = `${position};image-rendering:${rendering}`;
    const onScreen = ([x1, y1, x2, y2]) => [x1 * scale + left, y1 * scale + top, x2 * scale + left, y2 * scale + top];
    const boxes = this.sheet?.value.boxes ?? [];
    const own = boxes.map((box, index) => {
      const star = index === 0 && boxes.length > 1 ? "★" : "";
      return drawBox(onScreen(box.bbox), {
        index,
        text: joined(" ", `${star}${index + 1}`, box.label, box.suggested && "(suggested)"),
        colour: colourOf(box.label, this.sheet.labels),
        selected: !this.readOnly && index === this.sheet.selected,
        suggested: box.suggested,
        lit: overlaps(box.span, this.#litWords),
      });
    });
    const others = this.overlays.map((overlay) => drawOverlay(onScreen(overlay.bbox), overlay));
    fill(this.boxes, this.hidden ? [] : [others, own]);
  }

  /** Makes the boxes of these words of the prompt stand out. With null, none does. */
  light(span) {
    this.#litWords = span;
    this.draw();
  }

  fit() {
    this.#view = { zoom: 1, x: 0, y: 0 };
    this.draw();
  }

  /** The point `about`, in the stage's pixels, stays where it is. */
  zoom(factor, about = this.#room.map((side) => side / 2)) {
    const view = this.#view;
    const zoom = clamp(view.zoom * factor, 1, MAX_ZOOM);
    const shrinkage = 1 - zoom / view.zoom;
    const dx = (about[0] - this.#room[0] / 2 - view.x) * shrinkage;
    const dy = (about[1] - this.#room[1] / 2 - view.y) * shrinkage;
    view.zoom = zoom;
    this.pan(dx, dy);
  }

  /** A fitted image stays put, and a zoomed one stops when its edge reaches the stage's middle. */
  pan(dx, dy) {
    const view = this.#view;
    const [across, down] = this.#size.map((side) => (view.zoom > 1 ? (side * this.#placement.scale) / 2 : 0));
    view.x = clamp(view.x + dx, -across, across);
    view.y = clamp(view.y + dy, -down, down);
    this.draw();
  }

  #onStage(event) {
    const { left, top } = this.root.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #inImage([x, y]) {
    const { scale, left, top } = this.#placement;
    return [(x - left) / scale, (y - top) / scale];
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1); // some wheels count in lines
    const speed = event.ctrlKey ? 0.01 : 0.002; // a trackpad's pinch sets ctrlKey
    this.zoom(Math.exp(-pixels * speed), this.#onStage(event));
  }

  /** The box within the pointer's reach, as {index, edges}, or null. */
  #boxAt(event) {
    if (!this.sheet || this.hidden) return null;
    const boxes = this.sheet.value.boxes.map(({ bbox }) => bbox);
    const point = this.#inImage(this.#onStage(event));
    const reach = (REACH[event.pointerType] ?? REACH.mouse) / this.#placement.scale;
    return grab(boxes, point, reach, this.sheet.selected);
  }

  /** What a press here would do: {kind, index, edges}. */
  #intent(event) {
    if (this.readOnly || !this.sheet || this.panning || event.buttons & RIGHT_OR_MIDDLE_BUTTON) return { kind: "pan" };
    if (event.shiftKey || this.drawNext || this.hidden) return { kind: "draw" };
    const held = this.#boxAt(event);
    const tagged = event.target.closest?.("[data-box]");
    if (held?.edges.length) return { kind: "resize", ...held };
    if (tagged) return { kind: "move", index: Number(tagged.dataset.box), edges: [] };
    if (held && !fillsImage(this.sheet.value.boxes[held.index].bbox, this.#size)) return { kind: "move", ...held };
    return { kind: "draw", index: held?.index };
  }

  #press(event) {
    event.preventDefault();
    document.activeElement?.blur();
    this.root.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#onStage(event));
    if (this.#pointers.size > 1) {
      if (this.#drag) this.sheet?.abandon(this.#drag);
      this.#drag = { kind: "pinch" };
      return;
    }
    const intent = this.#intent(event);
    this.#drag = {
      ...intent,
      from: this.#onStage(event),
      origin: this.#inImage(this.#onStage(event)),
      box: this.sheet?.value.boxes[intent.index]?.bbox,
      wasSelected: this.sheet?.selected === intent.index,
      gaveFocus: performance.now() - this.#focusedAt < REFOCUS_MS,
    };
    if (intent.kind !== "pan") this.sheet.select(intent.index ?? null);
  }

  /** For a press that began on something that covered the stage. It can draw, and is no click. */
  takeOver(event) {
    this.#room = [this.root.clientWidth, this.root.clientHeight]; // it was not measured while it was hidden
    this.drawNext = true;
    this.#press(event);
    this.#drag.gaveFocus = true;
  }

  #move(event) {
    const drag = this.#drag;
    const last = this.#pointers.get(event.pointerId);
    if (!drag || !last) return this.#hover(event);
    const at = this.#onStage(event);
    this.#pointers.set(event.pointerId, at);
    if (drag.kind === "pan") this.pan(at[0] - last[0], at[1] - last[1]);
    else if (drag.kind === "pinch") this.#pinch(event.pointerId, last, at);
    else this.#dragBox(drag, at);
  }

  #hover(event) {
    this.onhover(this.#boxAt(event)?.index ?? null);
    const { kind, edges } = this.#intent(event);
    this.root.style.cursor = { pan: "grab", draw: "crosshair" }[kind] ?? CURSORS[edges];
  }

  /** One of two fingers has moved from `last` to `at`. */
  #pinch(pointerId, last, at) {
    const other = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
    if (!other) return;
    const apart = (finger) => distance(finger, other) || 1;
    const middle = [(at[0] + other[0]) / 2, (at[1] + other[1]) / 2];
    this.zoom(apart(at) / apart(last), middle);
    this.pan((at[0] - last[0]) / 2, (at[1] - last[1]) / 2);
  }

  /** The drag is also the sheet's gesture, so all of it is undone at once. */
  #dragBox(drag, at) {
    if (!drag.begun && distance(at, drag.from) < SMALLEST_DRAG) return; // a click's tremor must not change a box
    const bbox = this.#draggedBox(drag, this.#inImage(at));
    if (drag.kind === "draw" && !drag.begun) {
      if (this.sheet.isFull) return;
      this.hidden = false;
      this.sheet.add(bbox, this.nextLabel(), drag);
    } else {
      this.sheet.place(bbox, drag);
    }
    drag.begun = true;
  }

  #draggedBox({ kind, origin, box, edges }, point) {
    if (kind === "draw") return boxFrom([...origin, ...point], this.#size);
    const dx = point[0] - origin[0];
    const dy = point[1] - origin[1];
    return kind === "move" ? moved(box, dx, dy, this.#size) : resized(box, edges, dx, dy, this.#size);
  }

  #click({ kind, origin, index, wasSelected, gaveFocus }) {
    if (["pan", "pinch"].includes(kind) || gaveFocus) return;
    const isOnImage = origin.every((value, axis) => value >= 0 && value <= this.#size[axis]);
    if (isOnImage) this.onclick(origin, { onBox: index !== undefined, position: wasSelected ? index : null });
  }

  #release(event) {
    this.#pointers.delete(event.pointerId);
    const drag = this.#drag;
    if (this.#pointers.size || !drag) return;
    this.#drag = null;
    const [x1, y1, x2, y2] = this.sheet?.box?.bbox ?? [];
    const isSliver = drag.kind === "draw" && Math.min(x2 - x1, y2 - y1) < 2; // a slip, or a drag beside the image
    if (drag.begun && (event.type === "pointercancel" || isSliver)) this.sheet.abandon(drag);
    if (!drag.begun && event.type === "pointerup") this.#click(drag);
    if (drag.kind === "draw" && this.drawNext) {
      this.drawNext = false;
      this.sheet.select(this.sheet.selected); // only to have the Draw button redrawn
    }
  }
}
