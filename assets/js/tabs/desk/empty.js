// What the desk shows when it has no item: why that is, and what to do next.

import { call, goTo, sleep } from "../../lib/api.js";
import { button, fill, h, reported } from "../../lib/dom.js";

export class EmptyDesk {
  constructor(session, isAdmin) {
    this.session = session;
    this.isAdmin = isAdmin;
    const ondragover = (event) => event.preventDefault();
    const ondrop = (event) => this.#drop(event);
    this.root = h("div", { class: "rm-empty", ondragover, ondrop }, "Opening…");
  }

  draw() {
    const { title, advice = "", adminActions = [] } = this.#explain();
    // This runs after every sync, and a button that is replaced during a click would lose the click.
    if (this.root.dataset.state === title + advice) return;
    this.root.dataset.state = title + advice;
    const actions = h("div", { class: "rm-row" }, this.isAdmin && adminActions);
    fill(this.root, h("h2", null, title), h("p", null, advice), actions);
  }

  #explain() {
    const { progress, problem, view, outbox, askedForItems } = this.session;
    const waiting = "Waiting for the next item…";
    if (problem) {
      return {
        title: waiting,
        advice: "Your work is kept in this browser, and is sent as soon as the server is back.",
      };
    }
    if (this.session.searchProblem) return { title: "Change the search", advice: this.session.searchProblem };
    if (!askedForItems || outbox.size) return { title: waiting };
    if (!progress.open && !progress.done) return this.#explainNoItems();
    const isFiltered = (view.predicted ?? "any") !== "any" || view.search;
    if (isFiltered) return { title: "Nothing matches", advice: "No item that is open to you passes this filter." };

    const adminActions = [
      button("Inspect the verifier", null, () => goTo("inspect")),
      button("Export in the Library", null, () => goTo("library"), { class: "rm-primary" }),
    ];
    if (!progress.open) return { title: "All done", advice: "Every item has its answers.", adminActions };
    const advice = "The open items are with other annotators, or need another person's answer.";
    return { title: "Nothing is left for you", advice, adminActions };
  }

  #explainNoItems() {
    const addExamples = reported(async () => {
      await call("desk/examples", {});
      this.session.soon(0);
    });
    return {
      title: "This workspace is empty",
      advice: this.isAdmin ? "Drop images here, with their prompts or without." : "An admin adds items in the Library.",
      adminActions: [
        button("Drop in your images", null, () => goTo("library")),
        button("Try the examples", null, addExamples, { class: "rm-primary" }),
      ],
    };
  }

  /** Hands the files to the Library's own upload, which shows how they were read. */
  async #drop(event) {
    event.preventDefault();
    const { files } = event.dataTransfer;
    if (!this.isAdmin || !files.length) return;
    goTo("library");
    // The upload is not in the page until Gradio has drawn that tab.
    for (let tries = 0; tries < 50; tries++) {
      await sleep(100);
      const input = document.querySelector("#import-files input[type=file]");
      if (!input) continue;
      input.files = files;
      input.dispatchEvent(new Event("change", { bubbles: true }));
      return;
    }
  }
}
