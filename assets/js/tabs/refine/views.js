// Pictures of what the loop did: crop, mask and patch, before and after, and the changed pixels.

import { address } from "../../lib/api.js";
import { h, svg } from "../../lib/dom.js";

const source = (name) => address(`images/${name}`);
const rectangle = ([x1, y1, x2, y2], attributes) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });
const captioned = (caption, content) => h("figure", null, content, h("figcaption", null, caption));

/** What the generator is given for one edit and, once there is one, what it gave back. */
export function editPictures(edit, image, size) {
  const crop = rectangle(edit.window);
  const viewBox = `${crop.x} ${crop.y} ${crop.width} ${crop.height}`;
  const cropped = (...content) => svg("svg", { viewBox, style: `aspect-ratio:${crop.width / crop.height}` }, content);
  const original = cropped(svg("image", { href: source(image), width: size[0], height: size[1] }));
  const mask = cropped(svg("rect", { ...crop, fill: "#000" }), svg("rect", rectangle(edit.region, { fill: "#fff" })));
  const patch = edit.patch ? h("img", { src: source(edit.patch), alt: "Patch" }) : cropped();
  return h(
    "div",
    { class: "rm-edit-pictures" },
    captioned(edit.errors.length ? "Crop" : "The whole image", original),
    captioned("Mask", mask),
    captioned("Patch", patch),
  );
}

/** It starts at the middle of `region`, where the two differ. */
export function slider(before, after, [width, height], region = [0, 0, width, height]) {
  const start = Math.round((50 * (region[0] + region[2])) / width); // per cent of the width
  const front = h("img", { src: source(before), alt: "Before", draggable: "false" });
  const oninput = () => frame.style.setProperty("--at", `${range.value}%`);
  const range = h("input", {
    type: "range",
    min: 0,
    max: 100,
    value: start,
    step: 0.5,
    "aria-label": "Before and after",
    oninput,
  });
  const frame = h(
    "div",
    { class: "rm-slider", style: `--at:${start}%;--ratio:${width / height}` },
    h("img", { src: source(after), alt: "After", draggable: "false" }),
    front,
    range,
  );
  return captioned(
    "Before on the left, after on the right. Drag the handle to compare, or elsewhere to draw a box.",
    frame,
  );
}

async function pixelsOf(name, context) {
  const response = await fetch(source(name));
  const bitmap = await createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, context.canvas.width, context.canvas.height);
}

/** Paints the RGBA pixels that differ in yellow to red, and the rest in a dim grey. Returns how many differ. */
function paintChanges(pixels, old, tolerance) {
  let changed = 0;
  for (let at = 0; at < pixels.length; at += 4) {
    const red = pixels[at];
    const green = pixels[at + 1];
    const blue = pixels[at + 2];
    const gap = Math.max(Math.abs(red - old[at]), Math.abs(green - old[at + 1]), Math.abs(blue - old[at + 2]));
    if (gap > tolerance) {
      changed++;
      pixels[at] = 255;
      pixels[at + 1] = 220 - Math.min(3 * gap, 220);
      pixels[at + 2] = 0;
    } else {
      const grey = (red + green + blue) / 9; // a third of its brightness
      pixels[at] = grey;
      pixels[at + 1] = grey;
      pixels[at + 2] = grey;
    }
  }
  return changed;
}

export async function changeMap(before, after, [width, height]) {
  const canvas = h("canvas", { width, height, class: "rm-changes" });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const old = await pixelsOf(before, context);
  const map = await pixelsOf(after, context);
  // A browser's JPEG decoder can differ from the server's by a level or two.
  const tolerance = before.endsWith(".png") ? 0 : 3;
  const changed = paintChanges(map.data, old.data, tolerance);
  context.putImageData(map, 0, 0);
  const percent = ((100 * changed) / (width * height)).toFixed(1);
  return captioned(`${percent}% of the pixels changed. Red is a large change, yellow a small one.`, canvas);
}
