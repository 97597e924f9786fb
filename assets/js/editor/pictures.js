// Images fetched and decoded ahead of time, so that showing one is only putting its canvas in the page.

import { address, sleep } from "../lib/api.js";

const KEPT = 10;
const LARGEST_SIDE = 4096; // pixels; zooming shows no more than this
const cache = new Map(); // the least recently used comes first

/** Keeps trying while the server is out of reach or failing, since it may be restarting. */
async function download(name) {
  for (let wait = 300; ; wait = Math.min(2 * wait, 3000)) {
    const response = await fetch(address(`images/${name}`)).catch(() => null);
    const blob = response?.ok && (await response.blob().catch(() => null));
    if (blob) return blob;
    if (response && !response.ok && response.status < 500) throw new Error("The image is missing from the workspace.");
    await sleep(wait);
  }
}

async function decode(name, width, height) {
  const options = { colorSpaceConversion: "none" }; // the stored pixels as they are, which is what the models see
  const scale = LARGEST_SIDE / Math.max(width, height);
  if (scale < 1) {
    options.resizeWidth = Math.ceil(width * scale);
    options.resizeHeight = Math.ceil(height * scale);
    options.resizeQuality = "high";
  }
  return createImageBitmap(await download(name), options);
}

function canvasOf(bitmap) {
  const canvas = Object.assign(document.createElement("canvas"), { width: bitmap.width, height: bitmap.height });
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
  return canvas;
}

/** {canvas, ready}: `canvas` is there at once if the image was prefetched. Each `owner` gets canvases of its own. */
export function picture({ image, width, height }, owner) {
  const key = `${owner} ${image}`;
  const entry = cache.get(key) ?? {};
  entry.ready ??= decode(image, width, height).then((bitmap) => {
    entry.canvas = canvasOf(bitmap);
    return entry.canvas;
  });
  entry.ready.catch(() => cache.delete(key));
  cache.delete(key); // so that setting it moves it to the end
  cache.set(key, entry);
  if (cache.size > KEPT) cache.delete(cache.keys().next().value);
  return entry;
}
