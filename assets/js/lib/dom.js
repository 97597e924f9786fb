// Building elements. Text always goes in as text, never as markup.

const SVG = "http://www.w3.org/2000/svg";

/** An attribute named `on…` is a listener. One that is false or null is left out. */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Makes an HTML element: `h("p", { class: "rm-note" }, "Text")`. */
export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => build(document.createElementNS(SVG, tag), attributes, children);

/** Replaces the children. Lists are flattened, and false, null and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `key` is the shortcut to show on it. Binding that key is up to the caller. */
export function button(label, key, onclick, attributes = {}) {
  // A click leaves the focus where it was, so that Enter still submits.
  const onmousedown = (event) => event.preventDefault();
  return h("button", { type: "button", onclick, onmousedown, ...attributes }, label, key && h("kbd", null, key));
}

/** A choice is `[value, label]`, or only a value that is its own label. The selection is kept if it is still there. */
export function setOptions(element, choices) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  const options = pairs.map(([value, label]) => h("option", { value }, label));
  const before = element.value;
  fill(element, options);
  if (pairs.some(([value]) => value === before)) element.value = before;
  return element;
}

export function select(label, choices, onchange) {
  const element = setOptions(h("select", { "aria-label": label, title: label }), choices);
  element.addEventListener("change", () => {
    element.blur(); // shortcuts are off while it has the focus
    onchange(element.value);
  });
  return element;
}

export function searchBox(onsearch, placeholder = "Words, key=value or #tag") {
  const onchange = (event) => onsearch(event.target.value);
  return h("input", { type: "search", placeholder, "aria-label": "Search", maxlength: 2000, onchange });
}

export function dialog(title, ...content) {
  const close = button("Close", "Esc", () => element.close());
  const element = h(
    "dialog",
    { class: "rm rm-dialog", "aria-label": title },
    h("header", null, h("h2", null, title), close),
    content,
  );
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

let lastAnswerAt = -Infinity;
/** When `ask` was last answered, by `performance.now()`. */
export const answeredAt = () => lastAnswerAt;

/** Resolves to the typed text, or to null if the dialog is dismissed. */
export function ask(title, suggestions = []) {
  return new Promise((resolve) => {
    const input = h("input", { maxlength: 2000, "aria-label": title, autofocus: true });
    const answer = (text) => {
      lastAnswerAt = performance.now();
      resolve(text);
      box.close();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      answer(input.value.trim());
    };
    const confirm = h("button", { class: "rm-primary" }, "OK", h("kbd", null, "Enter"));
    const form = h("form", { class: "rm-row", onsubmit }, input, confirm);
    const shortcuts = suggestions.map((text) => button(text, null, () => answer(text)));
    const box = dialog(title, form, h("div", { class: "rm-row" }, shortcuts));
    box.addEventListener("close", () => resolve(null));
  });
}

export const clearToast = () => document.querySelector(".rm-toast")?.remove();

export function toast(text, isProblem = false) {
  clearToast();
  const element = h("p", { class: `rm rm-toast ${isProblem ? "rm-problem" : ""}`, role: "alert" }, text);
  document.body.append(element);
  setTimeout(() => element.remove(), isProblem ? 7000 : 3000);
}

/** The same function, showing its failure to the user. */
export function reported(action) {
  return async (...values) => {
    try {
      return await action(...values);
    } catch (error) {
      toast(error.message, true);
    }
  };
}

export const isShown = (element) => element.offsetParent !== null;

/** Calls back whenever the element's tab comes into view. */
export function whenShown(element, callback) {
  let shown = false;
  new ResizeObserver(() => {
    const before = shown;
    shown = isShown(element);
    if (shown && !before) callback();
  }).observe(element);
}

/** A Unix time as the local date and time. */
export const clock = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Joins the parts that are not false, null or "". */
export const joined = (separator, ...parts) => parts.filter(Boolean).join(separator);

/** Marks the row whose `data-pk` is `pk` as the current one, and scrolls to it. */
export function markRow(list, pk) {
  for (const row of list.children) row.toggleAttribute("aria-current", Number(row.dataset.pk) === pk);
  list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}
