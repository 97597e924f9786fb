// The top line: the models in use and what they are doing, and who is logged in. It also ties the tabs to the address.

import { call, currentView, goTo, remember, sleep } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";

const ROLES = ["annotator", "reviewer", "admin"];
const tabButton = (name) => document.getElementById(`tab-${name}-button`);

function followAddress(allowed) {
  const { tab } = currentView();
  if (tab && !allowed.includes(tab)) remember("annotate");
  else if (tab && tabButton(tab)?.getAttribute("aria-selected") !== "true") tabButton(tab)?.click();
}

export async function mount(root, { tabs }) {
  const models = h("span", { class: "rm-models", role: "status" });
  fill(root, h("header", { class: "rm-top" }, h("h1", { class: "rm-brand" }, "Redmark"), models));
  const me = await call("me");
  const allowed = Object.keys(tabs).filter((name) => ROLES.indexOf(me.role) >= ROLES.indexOf(tabs[name]));
  const withheld = Object.keys(tabs).filter((name) => !allowed.includes(name));
  root.append(
    h(
      "style",
      null,
      withheld.map((name) => `#tab-${name}-button{display:none}`),
    ),
  );
  if (me.logged_in)
    root.firstChild.append(
      h("form", { method: "post", action: "logout" }, `${me.name} (${me.role}) `, h("button", null, "Log out")),
    );
  if (me.demo)
    root.firstChild.append(h("span", { class: "rm-muted" }, "Private demo, deleted an hour after you leave"));

  addEventListener("hashchange", () => followAddress(allowed));
  document.addEventListener(
    "click",
    ({ target }) => {
      const name = /^tab-(\w+)-button$/.exec(target.closest?.("[role=tab]")?.id)?.[1];
      if (name && name !== currentView().tab) remember(name);
    },
    true,
  );
  while (!tabButton("annotate")) await sleep(30);
  // A tab that was clicked before this script had loaded.
  const clicked = allowed.slice(1).find((name) => tabButton(name)?.getAttribute("aria-selected") === "true");
  if (clicked && clicked !== currentView().tab) goTo(clicked);
  followAddress(allowed);

  for (;;) {
    const status = document.hidden ? null : await call("models").catch((error) => error);
    if (status?.status === 401) location.reload(); // unsaved work is in the browser's storage, and goes on after the login
    if (status?.verifier) {
      const named = (role) => h("span", null, `${role} `, h("b", null, status[role].name));
      const problem = status.verifier.problem ?? status.generator.problem;
      const activity =
        problem && !status.activity
          ? h("span", { class: "rm-problem", title: problem }, problem)
          : h("span", { class: "rm-activity" }, status.activity);
      const notice = status.notice && h("span", { class: "rm-notice" }, status.notice);
      fill(models, activity, notice, named("verifier"), named("generator"));
    }
    await sleep(status?.activity ? 700 : 2000);
  }
}
