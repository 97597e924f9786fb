// Keyboard shortcuts. None fires while somebody types, while a dialog is open, or from a hidden tab.

import { answeredAt, dialog, h, isShown, joined } from "./dom.js";

const TYPED_IN = "input:not([type=checkbox], [type=range], [type=radio]), textarea, select, [contenteditable=true]";
const PRESSED_BY_ENTER = "button:not([role=tab]), a, [role=button]";

const WAIT_FOR_A_BOX = /^(Enter|\d|\[|\])$/; // no letters, which may be the start of a note
const AFTER_DIALOG_MS = 250;
let awaitedBox = null;
let lastKeyAt = -Infinity; // of any shortcut

/** Keys that are about a box on its way run once it is there. `arrival` gives whether it came. */
export function holdKeysFor(arrival) {
  awaitedBox = arrival;
  arrival.then(() => {
    if (awaitedBox === arrival) awaitedBox = null;
  });
}

async function runOnceBoxed(run) {
  while (awaitedBox) if (!(await awaitedBox)) return;
  run();
}

/** The name that bindings use, such as "Ctrl+Shift+Z". */
function nameOf(event) {
  const isCharacter = event.key.length === 1;
  // Digits go by position, so that they also work without Shift on layouts where they need it.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const key = digit && isCharacter && !event.shiftKey ? digit : event.key;
  const isSymbol = isCharacter && !/[a-z]/i.test(key); // "?" is "?", whether or not it takes Shift to type
  return joined(
    "+",
    (event.ctrlKey || event.metaKey) && "Ctrl",
    event.altKey && "Alt",
    event.shiftKey && !isSymbol && "Shift",
    isCharacter ? key.toUpperCase() : key,
  );
}

function leavesField(event, field) {
  if (event.key === "Escape") return true;
  return event.key === "Enter" && !event.shiftKey && field.tagName !== "SELECT";
}

/**
 * `bindings` is a list of {keys, help, run, repeats, label}. `run` gets the key's name and the event,
 * and returns false to leave the key to the next binding, or the browser. Returns a function that shows the help.
 */
export function listen(root, bindings) {
  const all = [...bindings, { keys: ["?"], help: "This help", run: () => showHelp(all) }];
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.isComposing || !event.key) return;
    if (!isShown(root) || document.querySelector("dialog[open]")) return;
    // A dialog that has just closed keeps the focus for a frame, and must not swallow a quick key.
    const target = event.target.closest?.("dialog") ? document.body : event.target;
    if (target.matches?.(TYPED_IN)) {
      if (leavesField(event, target) && root.contains(target)) {
        event.preventDefault();
        target.blur();
      }
      return;
    }
    if (event.key === "Enter" && target.matches?.(PRESSED_BY_ENTER)) return;
    const name = nameOf(event);
    const matching = all.filter(({ keys }) => keys.includes(name));
    const [binding] = matching;
    if (!binding) return;
    const runFirst = () => matching.some(({ run }) => run(name, event) !== false);
    const isUnwantedRepeat = event.repeat && !binding.repeats; // a held Enter must not accept a row of items unseen
    // A note takes one Enter to leave and one to save, so people give a dialog two as well.
    const followsDialog = answeredAt() > lastKeyAt && event.timeStamp - answeredAt() < AFTER_DIALOG_MS;
    const isLeftOver = name === "Enter" && followsDialog;
    lastKeyAt = performance.now();
    if (isUnwantedRepeat || isLeftOver) return event.preventDefault();
    if (awaitedBox && WAIT_FOR_A_BOX.test(name)) {
      runOnceBoxed(runFirst);
      return event.preventDefault();
    }
    if (runFirst()) event.preventDefault();
  });
  return () => showHelp(all);
}

function showHelp(bindings) {
  const row = ({ keys, label, help }) => h("p", null, h("kbd", null, label ?? keys[0]), help);
  dialog("Keys and gestures", h("div", { class: "rm-help" }, bindings.filter(({ help }) => help).map(row)));
}
