// The image with its boxes, and every pointer gesture on them: mouse, pen and touch.

import { fill, h, svg } from "../lib/dom.js";
import { colourOf, drawBox, drawOverlay } from "./drawing.js";
import { boxFrom, fillsImage, grab, moved, resized } from "./geometry.js";
import { picture } from "./pictures.js";

const PADDING = 14; // screen pixels, so that a box at the image's edge can still be taken hold of
const REACH = { mouse: 7, pen: 9, touch: 16 };
const SMALLEST_DRAG = 4;
const MAX_BOXES = 200;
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

export class Stage {
  sheet = null;
  overlays = [];
  hidden = false;
  readOnly = false;
  drawNext = false; // the next drag draws, even inside a box
  panning = false; // Space is held
  #size = [1, 1];
  #room = [1, 1];
  #view = { zoom: 1, x: 0, y: 0 }; // relative to the fitted image
  #pointers = new Map();
  #drag = null;
  #image = null;

  /** `nextLabel` gives the label for a new box. */
  constructor(name, nextLabel = () => "") {
    Object.assign(this, { name, nextLabel });
    this.frame = h("div", { class: "rm-picture" });
    this.boxes = svg("svg", { class: "rm-boxes" });
    this.root = h("div", { class: "rm-stage" }, this.frame, this.boxes);
    this.root.addEventListener("pointerdown", (event) => this.#press(event));
    this.root.addEventListener("pointermove", (event) => this.#move(event));
    for (const type of ["pointerup", "pointercancel"])
      this.root.addEventListener(type, (event) => this.#release(event));
    this.root.addEventListener("contextmenu", (event) => event.preventDefault());
    this.root.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width) this.#room = [contentRect.width, contentRect.height];
      this.draw();
    }).observe(this.root);
  }

  get busy() {
    return this.#drag !== null;
  }

  prefetch(item) {
    picture(item, this.name);
  }

  /** Calls `onshown` once the picture is in the page: at once, if it was prefetched. */
  show(item, onshown = () => {}) {
    if (item.image !== this.#image) this.#view = { zoom: 1, x: 0, y: 0 };
    [this.#image, this.#size, this.#drag] = [item.image, [item.width, item.height], null];
    const { canvas, ready } = picture(item, this.name);
    const put = (content) => {
      if (this.#image !== item.image) return;
      if (this.frame.firstChild !== content) fill(this.frame, content);
      onshown();
    };
    if (canvas) return put(canvas);
    fill(this.frame);
    const problem = (error) => h("p", { class: "rm-problem" }, error.message);
    ready.then(put, (error) => this.#image === item.image && fill(this.frame, problem(error)));
  }

  get #placement() {
    const [size, room, view] = [this.#size, this.#room, this.#view];
    const scale =
      view.zoom * Math.max(Math.min((room[0] - 2 * PADDING) / size[0], (room[1] - 2 * PADDING) / size[1]), 1e-3);
    return { scale, left: (room[0] - scale * size[0]) / 2 + view.x, top: (room[1] - scale * size[1]) / 2 + view.y };
  }

  draw() {
    const { scale, left, top } = this.#placement;
    const [width, height] = this.#size.map((side) => side * scale);
    this.frame.style.cssText = `left:${left}px;top:${top}px;width:${width}px;height:${height}px;image-rendering:${scale > 3 ? "pixelated" : "auto"}`;
    const onScreen = (box) => box.map((value, i) => value * scale + (i % 2 ? top : left));
    const boxes = this.sheet?.value.boxes ?? [];
    const own = boxes.map((box, index) => {
      const text = `${index === 0 && boxes.length > 1 ? "★" : ""}${index + 1} ${box.label ?? ""}`.trim();
      return drawBox(onScreen(box.bbox), {
        index,
        text,
        colour: colourOf(box.label, this.sheet.labels),
        selected: !this.readOnly && index === this.sheet.selected,
      });
    });
    const others = this.overlays.map((overlay) => drawOverlay(onScreen(overlay.bbox), overlay));
    fill(this.boxes, this.hidden ? [] : [others, own]);
  }

  fit() {
    this.#view = { zoom: 1, x: 0, y: 0 };
    this.draw();
  }

  /** The point `about`, in the stage's pixels, stays where it is. */
  zoom(factor, about = this.#room.map((side) => side / 2)) {
    const view = this.#view;
    const zoom = Math.min(Math.max(view.zoom * factor, 1), 64);
    const [dx, dy] = [view.x, view.y].map(
      (offset, axis) => (about[axis] - this.#room[axis] / 2 - offset) * (1 - zoom / view.zoom),
    );
    view.zoom = zoom;
    this.pan(dx, dy);
  }

  pan(dx, dy) {
    const view = this.#view;
    const [across, down] = this.#size.map((side) => (view.zoom > 1 ? (side * this.#placement.scale) / 2 : 0));
    view.x = Math.min(Math.max(view.x + dx, -across), across);
    view.y = Math.min(Math.max(view.y + dy, -down), down);
    this.draw();
  }

  #at(event) {
    const { left, top } = this.root.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #inImage([x, y]) {
    const { scale, left, top } = this.#placement;
    return [(x - left) / scale, (y - top) / scale];
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), this.#at(event)); // a trackpad's pinch sets ctrlKey
  }

  /** What a press here would do: {kind, index, edges}. */
  #intent(event) {
    if (this.readOnly || !this.sheet || this.panning || event.buttons & 6) return { kind: "pan" };
    if (event.shiftKey || this.drawNext || this.hidden) return { kind: "draw" };
    const boxes = this.sheet.value.boxes.map(({ bbox }) => bbox);
    const held = grab(
      boxes,
      this.#inImage(this.#at(event)),
      (REACH[event.pointerType] ?? REACH.mouse) / this.#placement.scale,
      this.sheet.selected,
    );
    const tagged = event.target.closest?.("[data-box]");
    if (held?.edges.length) return { kind: "resize", ...held };
    if (tagged) return { kind: "move", index: Number(tagged.dataset.box), edges: [] };
    return held && !fillsImage(boxes[held.index], this.#size)
      ? { kind: "move", ...held }
      : { kind: "draw", index: held?.index };
  }

  #press(event) {
    event.preventDefault();
    document.activeElement?.blur();
    this.root.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#at(event));
    if (this.#pointers.size > 1) {
      if (this.#drag) this.sheet?.abandon(this.#drag);
      this.#drag = { kind: "pinch" };
      return;
    }
    const intent = this.#intent(event);
    this.#drag = {
      ...intent,
      from: this.#at(event),
      origin: this.#inImage(this.#at(event)),
      box: this.sheet?.value.boxes[intent.index]?.bbox,
    };
    if (intent.kind !== "pan") this.sheet.select(intent.index ?? null);
  }

  #move(event) {
    const [drag, at, last] = [this.#drag, this.#at(event), this.#pointers.get(event.pointerId)];
    if (!drag || !last) {
      const { kind, edges } = this.#intent(event);
      this.root.style.cursor = { pan: "grab", draw: "crosshair" }[kind] ?? CURSORS[edges];
      return;
    }
    this.#pointers.set(event.pointerId, at);
    if (drag.kind === "pan") return this.pan(at[0] - last[0], at[1] - last[1]);
    if (drag.kind === "pinch") {
      const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
      if (!other) return;
      const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
      this.zoom(apart(at) / apart(last), [(at[0] + other[0]) / 2, (at[1] + other[1]) / 2]);
      return this.pan((at[0] - last[0]) / 2, (at[1] - last[1]) / 2);
    }
    // A click's tremor must not change a box.
    if (!drag.begun && Math.hypot(at[0] - drag.from[0], at[1] - drag.from[1]) < SMALLEST_DRAG) return;
    const point = this.#inImage(at);
    const [dx, dy] = [point[0] - drag.origin[0], point[1] - drag.origin[1]];
    if (drag.kind !== "draw") {
      this.sheet.update(
        {
          bbox:
            drag.kind === "move"
              ? moved(drag.box, dx, dy, this.#size)
              : resized(drag.box, drag.edges, dx, dy, this.#size),
        },
        drag,
      );
    } else if (drag.begun) {
      this.sheet.update({ bbox: boxFrom([...drag.origin, ...point], this.#size) }, drag);
    } else if (this.sheet.value.boxes.length < MAX_BOXES) {
      this.hidden = false;
      this.sheet.add(boxFrom([...drag.origin, ...point], this.#size), this.nextLabel(), drag);
    } else return;
    drag.begun = true;
  }

  #release(event) {
    this.#pointers.delete(event.pointerId);
    const drag = this.#drag;
    if (this.#pointers.size || !drag) return;
    this.#drag = null;
    const [x1, y1, x2, y2] = this.sheet?.box?.bbox ?? [];
    const isSliver = drag.kind === "draw" && Math.min(x2 - x1, y2 - y1) < 2; // a slip, or a drag beside the image
    if (drag.begun && (event.type === "pointercancel" || isSliver)) this.sheet.abandon(drag);
    if (drag.kind === "draw" && this.drawNext) {
      this.drawNext = false;
      this.sheet.select(this.sheet.selected);
    }
  }
}
