// Pictures of what the loop did: crop, mask and patch, before and after, and the changed pixels.

import { address } from "../../lib/api.js";
import { h, svg } from "../../lib/dom.js";

const source = (name) => address(`images/${name}`);
const rectangle = ([x1, y1, x2, y2], attributes) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });
const captioned = (caption, content) => h("figure", null, content, h("figcaption", null, caption));

/** What the generator is given for one edit and, once there is one, what it gave back. */
export function editPictures(edit, image, size) {
  const window = rectangle(edit.window);
  const through = (...content) =>
    svg(
      "svg",
      {
        viewBox: `${window.x} ${window.y} ${window.width} ${window.height}`,
        style: `aspect-ratio:${window.width / window.height}`,
      },
      content,
    );
  return h(
    "div",
    { class: "rm-edit-pictures" },
    captioned(
      edit.errors.length ? "Crop" : "The whole image",
      through(svg("image", { href: source(image), width: size[0], height: size[1] })),
    ),
    captioned(
      "Mask",
      through(svg("rect", { ...window, fill: "#000" }), svg("rect", rectangle(edit.region, { fill: "#fff" }))),
    ),
    captioned("Patch", edit.patch ? h("img", { src: source(edit.patch), alt: "Patch" }) : through()),
  );
}

/** It starts at the middle of `region`, where the two differ. */
export function slider(before, after, [width, height], region = [0, 0, width, height]) {
  const start = Math.round((50 * (region[0] + region[2])) / width);
  const front = h("img", { src: source(before), alt: "Before" });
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
    h("img", { src: source(after), alt: "After" }),
    front,
    range,
  );
  return captioned("Before on the left, after on the right. Drag across it.", frame);
}

export async function changeMap(before, after, [width, height]) {
  const canvas = h("canvas", { width, height, class: "rm-changes" });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const pixels = async (name) => {
    context.drawImage(
      await createImageBitmap(await (await fetch(source(name))).blob(), { colorSpaceConversion: "none" }),
      0,
      0,
    );
    return context.getImageData(0, 0, width, height);
  };
  const [old, now] = [(await pixels(before)).data, await pixels(after)];
  let changed = 0;
  for (let at = 0, { data } = now; at < data.length; at += 4) {
    const gap = Math.max(
      Math.abs(data[at] - old[at]),
      Math.abs(data[at + 1] - old[at + 1]),
      Math.abs(data[at + 2] - old[at + 2]),
    );
    const dim = (data[at] + data[at + 1] + data[at + 2]) / 9;
    // A browser's JPEG decoder can differ from the server's by a level or two.
    const differs = gap > (before.endsWith(".png") ? 0 : 3);
    changed += differs;
    [data[at], data[at + 1], data[at + 2]] = differs ? [255, 220 - Math.min(3 * gap, 220), 0] : [dim, dim, dim];
  }
  context.putImageData(now, 0, 0);
  return captioned(
    `${((100 * changed) / (width * height)).toFixed(1)}% of the pixels changed. Red is a large change, yellow a small one.`,
    canvas,
  );
}
