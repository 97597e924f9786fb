// What can be done to a selection. Each action shows its count first, and the server acts only on what was counted.

import { call } from "../lib/api.js";
import { dialog, h, reported, select, toast } from "../lib/dom.js";
import { JobView, ownJob } from "../lib/job.js";

const FORMATS = ["jsonl", "sft", "m1", "llama-factory", "ms-swift", "coco", "label-studio", "csv", "hub"];
const field = (label, placeholder) => h("input", { "aria-label": label, placeholder, required: true, maxlength: 2000 });
export const tagsIn = (text) =>
  text
    .split(/,|(?:^|\s)#/)
    .map((tag) => tag.trim())
    .filter(Boolean);
export const countOf = (n) => `${n.toLocaleString()} ${n === 1 ? "item" : "items"}`;

/** `key=value`, where an empty value removes the key. */
export function metaChange(line) {
  const at = line.indexOf("=");
  if (at < 1) throw new Error(`"${line}" should have the form key=value.`);
  return { [line.slice(0, at).trim()]: line.slice(at + 1).trim() || null };
}

// `request` is given what was typed into the `input`.
const ACTIONS = {
  Tag: {
    route: "amend",
    input: () => field("Tags", "hands, pilot"),
    request: (text) => ({ amendment: { add_tags: tagsIn(text) } }),
  },
  Untag: {
    route: "amend",
    input: () => field("Tags", "hands, pilot"),
    request: (text) => ({ amendment: { remove_tags: tagsIn(text) } }),
  },
  "Set meta": {
    title: "Set meta on",
    note: "With no value, the key is removed.",
    route: "amend",
    isAdmins: true,
    input: () => field("Key and value", "generator=sdxl"),
    request: (text) => ({ amendment: { meta: metaChange(text) } }),
  },
  Queue: { route: "queue", note: "Each gets one more answer, even from somebody who has given one." },
  Verify: {
    route: "verify",
    note: "Name a new run, or one to carry on. Archived items, and those that the run has, are left out.",
    isAdmins: true,
    input: () => field("Run", "base"),
    request: (run) => ({ run }),
  },
  Repair: { route: "repair", note: "The repairs come as a download, and the items stay as they are.", isAdmins: true },
  Export: {
    route: "export",
    note: "Training formats take only the items that have a truth.",
    isAdmins: true,
    input: () => select("Format", FORMATS, () => {}),
    request: (name) => ({ name }),
  },
  Archive: {
    route: "archive",
    note: "They leave the queue, the scores and the training exports, and keep all their work.",
    isAdmins: true,
    request: () => ({ archived: true }),
  },
  "Bring back": { route: "archive", isAdmins: true, request: () => ({ archived: false }) },
  Delete: {
    route: "delete",
    note: "Annotations, predictions, loops and unshared images go too. This cannot be undone.",
    isAdmins: true,
    isFinal: true,
  },
};

export class Actions {
  /** `selection` gives {shelf} or {slice}. `onchange` hears that items have changed. */
  constructor(me, selection, onchange) {
    this.selection = selection;
    this.onchange = onchange;
    this.job = new JobView(ownJob("selection"));
    const names = Object.keys(ACTIONS).filter((name) => me.role === "admin" || !ACTIONS[name].isAdmins);
    const choices = [["", "Act on these…"], ...names.filter((name) => !(me.demo && name === "Repair"))];
    this.menu = select("Act on these items", choices, (name) => {
      this.menu.value = "";
      this.ask(name);
    });
  }

  clearOutcome() {
    if (this.job.running.hidden) this.job.show(null);
  }

  ask = reported(async (name, selection = this.selection()) => {
    const action = ACTIONS[name];
    const { n, fingerprint } = await call("selection/count", { picked: selection });
    if (!n) return toast("No item is selected.", true);
    const title = `${action.title ?? name} ${countOf(n)}`;
    this.clearOutcome();
    const input = action.input?.();
    const problem = h("p", { class: "rm-problem", role: "alert" });
    const confirm = h("button", { class: "rm-primary", autofocus: !input && !action.isFinal }, title);
    const onsubmit = async (event) => {
      event.preventDefault();
      confirm.disabled = true;
      try {
        const request = { picked: { ...selection, fingerprint }, ...action.request?.(input?.value) };
        await call(`selection/${action.route}`, request);
      } catch (error) {
        problem.textContent = error.message;
        confirm.disabled = error.status === 409; // that count no longer holds
        if (error.status === 409) this.onchange(name);
        return;
      }
      box.close();
      await this.job.watch(true);
      this.onchange(name);
    };
    const box = dialog(
      title,
      h("p", null, action.note),
      h("form", { class: "rm-row", onsubmit }, input, confirm),
      problem,
    );
    input?.focus();
  });
}
