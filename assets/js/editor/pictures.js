// Images fetched and decoded ahead of time, so that showing one is only putting its canvas in the page.

import { address, sleep } from "../lib/api.js";

const KEPT = 10;
const LARGEST_SIDE = 4096; // pixels; zooming shows no more than this
const bitmaps = new Map();

async function decode(name, width, height) {
  for (let wait = 300; ; wait = Math.min(2 * wait, 3000)) {
    const response = await fetch(address(`images/${name}`)).catch(() => null);
    const blob = response?.ok && (await response.blob().catch(() => null));
    if (blob) {
      const scale = LARGEST_SIDE / Math.max(width, height);
      const shrunk = scale < 1 && {
        resizeWidth: Math.ceil(width * scale),
        resizeHeight: Math.ceil(height * scale),
        resizeQuality: "high",
      };
      // The stored pixels as they are, which is what the models see.
      return createImageBitmap(blob, { colorSpaceConversion: "none", ...shrunk });
    }
    if (response && !response.ok && response.status < 500) throw new Error("The image is missing from the workspace.");
    await sleep(wait); // the server is restarting
  }
}

function canvasOf(bitmap) {
  const canvas = Object.assign(document.createElement("canvas"), { width: bitmap.width, height: bitmap.height });
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
  return canvas;
}

/** {canvas, ready}: `canvas` is there at once if the image was prefetched. Each `owner` gets canvases of its own. */
export function picture({ image, width, height }, owner) {
  const key = `${owner} ${image}`;
  const entry = bitmaps.get(key) ?? {};
  entry.ready ??= decode(image, width, height).then((bitmap) => (entry.canvas = canvasOf(bitmap)));
  entry.ready.catch(() => bitmaps.delete(key));
  bitmaps.delete(key);
  bitmaps.set(key, entry);
  if (bitmaps.size > KEPT) bitmaps.delete(bitmaps.keys().next().value);
  return entry;
}
