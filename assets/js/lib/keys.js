// Keyboard shortcuts. None fires while somebody types, while a dialog is open, or from a hidden tab.

import { dialog, h, isShown } from "./dom.js";

const TYPED_IN = "input:not([type=checkbox], [type=range], [type=radio]), textarea, select, [contenteditable=true]";

function nameOf(event) {
  // By position, so that the digits work on layouts where they need Shift.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const key = digit && (event.key === digit || !event.shiftKey) && event.key.length === 1 ? digit : event.key;
  const isSymbol = key.length === 1 && !/[a-z]/i.test(key);
  const held = [
    (event.ctrlKey || event.metaKey) && "Ctrl",
    event.altKey && "Alt",
    event.shiftKey && !isSymbol && "Shift",
  ];
  return [...held.filter(Boolean), key.length === 1 ? key.toUpperCase() : key].join("+");
}

/**
 * `bindings` is a list of {keys, help, run, repeats, label}. `run` gets the key's name and the event,
 * and returns false to leave the key to the browser.
 */
export function listen(root, bindings) {
  const all = [...bindings, { keys: ["?"], help: "This help", run: () => showHelp(all) }];
  document.addEventListener("keydown", (event) => {
    if (
      event.defaultPrevented ||
      event.isComposing ||
      !event.key ||
      !isShown(root) ||
      document.querySelector("dialog[open]")
    )
      return;
    // A dialog that has just closed keeps the focus for a frame, and must not swallow a quick key.
    const target = event.target.closest?.("dialog") ? document.body : event.target;
    if (target.matches?.(TYPED_IN)) {
      const leaves =
        event.key === "Escape" || (event.key === "Enter" && !event.shiftKey && target.tagName !== "SELECT");
      if (leaves && root.contains(target)) {
        event.preventDefault();
        target.blur();
      }
      return;
    }
    if (event.key === "Enter" && target.matches?.("button:not([role=tab]), a, [role=button]")) return;
    const name = nameOf(event);
    const binding = all.find(({ keys }) => keys.includes(name));
    // A held Enter must not accept a row of items unseen.
    if (binding && ((event.repeat && !binding.repeats) || binding.run(name, event) !== false)) event.preventDefault();
  });
  return () => showHelp(all);
}

function showHelp(bindings) {
  const row = ({ keys, label, help }) => h("p", null, h("kbd", null, label ?? keys[0]), help);
  dialog("Keys and gestures", h("div", { class: "rm-help" }, bindings.filter(({ help }) => help).map(row)));
}
