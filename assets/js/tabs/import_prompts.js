// The images of an upload that need a prompt, with a field for each and one for all.

import { fill, h, toast } from "../lib/dom.js";

/** A column copied from a spreadsheet, one prompt a line. A cell with line breaks comes in quotes. */
export function pastedCells(text) {
  const lines = text.replace(/\r\n?/g, "\n").replace(/\n$/, "");
  const cells = lines.matchAll(/^"((?:[^"]|"")*\n(?:[^"]|"")*)"$|^(.*)$/gm);
  return Array.from(cells, ([, quoted, plain]) => quoted?.replaceAll('""', '"').replace(/\s*\n\s*/g, " ") ?? plain);
}

class PromptGrid {
  #rows = new Map(); // by the image's name: {image, input, element}

  constructor() {
    this.forAll = h("input", {
      id: "import-prompt",
      placeholder: "For every image below that has no prompt of its own",
    });
    this.forAll.addEventListener("input", () => this.#showDefault());
    this.forAllRow = h("label", { class: "rm-row" }, "One prompt for all", this.forAll);
    this.heading = h("p", { class: "rm-note" });
    this.list = h("div", { id: "import-prompts", class: "rm-prompt-grid" });
    this.root = h("div", { hidden: true }, this.heading, this.forAllRow, this.list);
  }

  /** What was typed for an image stays while that image is asked about. */
  show(images) {
    const focused = document.activeElement;
    const isAnotherUpload = !images.some(({ name }) => this.#rows.has(name));
    if (isAnotherUpload) this.forAll.value = "";
    this.#rows = new Map(images.map((image) => [image.name, this.#row(image)]));
    fill(this.heading, `${images.length === 1 ? "One image needs" : `${images.length} images need`} a prompt.`);
    fill(
      this.list,
      Array.from(this.#rows.values(), ({ element }) => element),
    );
    this.forAllRow.hidden = !images.some((image) => image.takes_default);
    this.root.hidden = images.length === 0;
    if (this.list.contains(focused)) focused.focus(); // somebody may be typing
    this.#showDefault();
  }

  /** For an import. The prompt for all moves into its rows, so that no later file takes it unasked. */
  take() {
    const forAll = this.forAllRow.hidden ? "" : this.forAll.value;
    this.forAll.value = "";
    const prompts = {};
    for (const { image, input } of this.#rows.values()) {
      if (input.value.trim()) prompts[image.name] = input.value;
      else if (image.takes_default) input.value = forAll;
    }
    this.#showDefault();
    return { prompts, default_prompt: forAll };
  }

  #row(image) {
    const input = this.#rows.get(image.name)?.input ?? this.#input(image.name);
    const cause = image.cause && h("small", { class: "rm-muted" }, image.cause);
    return { image, input, element: h("label", null, h("span", null, image.name), input, cause) };
  }

  #input(name) {
    const onkeydown = (event) => {
      const step = { Enter: event.shiftKey ? -1 : 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step || event.isComposing) return;
      event.preventDefault();
      const inputs = this.#inputs();
      inputs[inputs.indexOf(input) + step]?.focus();
    };
    const onpaste = (event) => {
      const cells = pastedCells(event.clipboardData.getData("text"));
      if (cells.length < 2 && !cells[0]?.includes("\t")) return;
      event.preventDefault();
      this.#paste(cells, input);
    };
    const input = h("input", { "aria-label": `Prompt of ${name}`, onkeydown, onpaste });
    return input;
  }

  /** Two columns go by the images' names, and one goes down from the field that it is pasted in. */
  #paste(lines, first) {
    const below = this.#inputs().slice(this.#inputs().indexOf(first));
    const pairs = lines.map((line, index) => {
      const [name, prompt, ...more] = line.split("\t");
      if (prompt === undefined) return [below[index], line];
      const named = [...this.#rows.keys()].filter((key) => key === name.trim() || key.endsWith(`/${name.trim()}`));
      return [named.length === 1 && !more.length && this.#rows.get(named[0]).input, prompt];
    });
    const stray = lines.find((_, index) => !pairs[index][0]);
    if (stray !== undefined) return toast(`Nothing was pasted: there is no row for “${stray.slice(0, 80)}”.`, true);
    for (const [input, prompt] of pairs) input.value = prompt;
  }

  #inputs() {
    return Array.from(this.#rows.values(), ({ input }) => input);
  }

  #showDefault() {
    for (const { image, input } of this.#rows.values())
      input.placeholder = image.takes_default ? this.forAll.value : "";
  }
}

/** Gradio's events reach the grid through two of the page's own. */
export function mount(root) {
  const grid = new PromptGrid();
  fill(root, grid.root);
  addEventListener("redmark:held-back", ({ detail }) => grid.show(detail));
  addEventListener("redmark:take-prompts", ({ detail }) => Object.assign(detail, grid.take()));
}
