// A save must reach the server exactly once, whatever the network and the browser do. Saves are told apart here by
// their explanations.

import assert from "node:assert/strict";
import { test } from "node:test";
import { FakeBrowser } from "./fake_browser.js";
import { FakeServer } from "./fake_server.js";
import { seeded } from "./seeded.js";

const answer = (explanation) => ({ answer: true, boxes: [], explanation });
const texts = (saves) => saves.map((save) => save.explanation);
const queued = (session) => session.queue.map((card) => card.pk);
const numbered = (count) => Array.from({ length: count }, (_, index) => `save ${index + 1}`);
const offline = (exchange) => exchange.disconnect();
const unanswered = () => {};

function setUp(itemCount = 10) {
  const server = new FakeServer(itemCount);
  return { server, browser: new FakeBrowser(server) };
}

/** A desk that has its first four items. */
async function openDesk(itemCount) {
  const { server, browser } = setUp(itemCount);
  const session = browser.load();
  await browser.run(0);
  return { server, browser, session, card: session.queue[0] };
}

/** Storage lists its keys in no particular order. */
function reverseKeys(storage) {
  for (const [key, text] of Object.entries(storage).reverse()) {
    storage.removeItem(key);
    storage.setItem(key, text);
  }
}

test("a save is in the browser's storage at once, and leaves it when the server has it", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  assert.deepEqual(texts(Object.values(browser.localStorage).map((text) => JSON.parse(text))), ["one"]);
  assert.deepEqual(queued(session), [2, 3, 4]);
  await browser.run(100);
  assert.deepEqual(texts(server.stored), ["one"]);
  assert.deepEqual(Object.keys(browser.localStorage), []);
  assert.deepEqual(queued(session), [2, 3, 4, 5]);
});

// Replies that come late

test("a save made while a request is in flight goes in the next one, and its item does not come back", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  const slow = await browser.nextRequest();
  session.submit(session.queue[0], answer("two"));
  await browser.run(500, unanswered);
  assert.equal(browser.syncs.at(-1), slow, "only one request is in flight at a time");
  await slow.deliver();
  assert.equal(session.outbox.size, 1);
  assert.deepEqual(queued(session), [3, 4, 5]);
  await browser.run(0);
  assert.deepEqual(texts(server.stored), ["one", "two"]);
});

test("a draft changed while a request is in flight is sent again", async () => {
  const { server, browser, session, card } = await openDesk();
  session.keepDraft(card, answer("old"));
  const slow = await browser.nextRequest();
  session.keepDraft(card, answer("new"));
  await slow.deliver();
  await browser.run(1000);
  assert.equal(server.drafts.get(card.pk).explanation, "new");
});

test("the closing request may overtake a slow one", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("first"));
  const slow = await browser.nextRequest();
  session.submit(card, answer("corrected"));
  browser.fire("pagehide");
  const closing = browser.syncs.at(-1);
  assert.ok(closing.keepalive);
  assert.ok(closing.request.closing);
  await closing.deliver();
  assert.deepEqual(texts(server.stored), ["first", "corrected"]);

  await slow.deliver(); // the browser kept the page, and Back has brought it up again
  await browser.run(100);
  assert.deepEqual(texts(server.stored), ["first", "corrected"]);
  assert.equal(session.outbox.size, 0);
  assert.deepEqual(queued(session), [2, 3, 4, 5]);
});

test("a late prediction goes to its own item, not to the one on display", async () => {
  const { server, browser, session, card } = await openDesk();
  server.predictions.set(1, { run: "for 1" });
  server.predictions.set(3, { run: "for 3" });
  const slow = await browser.nextRequest("desk/cards");
  slow.arrive().reverse();
  session.submit(card, answer("one"));
  await browser.run(2000);
  assert.deepEqual(
    browser.exchanges.filter(({ path }) => path === "desk/cards"),
    [slow],
  );
  await slow.deliver();
  assert.deepEqual(queued(session), [2, 3, 4, 5]);
  assert.deepEqual(
    session.queue.map(({ prediction }) => prediction?.run),
    [undefined, "for 3", undefined, undefined],
  );
  assert.deepEqual(
    browser.predicted.map(({ pk }) => pk),
    [3, 1],
  );
});

test("a reply to an old view settles its saves, but its items are not shown", async () => {
  const { browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  const slow = await browser.nextRequest();
  session.setView({ order: "random" });
  await slow.deliver();
  assert.equal(session.outbox.size, 0);
  assert.deepEqual(queued(session), []);
  await browser.run(0);
  assert.deepEqual(queued(session), [10, 9, 8, 7]);
});

test("unfinished work comes back even if the view changes before the first reply", async () => {
  const { server, browser } = setUp();
  server.drafts.set(5, answer("unfinished"));
  const session = browser.load();
  const slow = await browser.nextRequest();
  session.setView({ order: "random" });
  await slow.deliver();
  await browser.run(0);
  assert.deepEqual(queued(session), [5, 10, 9, 8]);
});

// Replies that are lost, or say no

test("a save whose reply is lost is sent again under the same id, and lands once", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  const lost = await browser.nextRequest();
  lost.arrive();
  await lost.disconnect();
  assert.equal(session.problem.status, 0);
  assert.equal(session.outbox.size, 1);

  const retry = await browser.nextRequest();
  assert.deepEqual(retry.request.saves, lost.request.saves);
  await retry.deliver();
  assert.deepEqual(texts(server.stored), ["one"]);
  assert.equal(session.outbox.size, 0);
  assert.equal(session.problem, null);
});

for (const status of [401, 403, 503]) {
  test(`a request refused with ${status} drops nothing`, async () => {
    const { server, browser, session, card } = await openDesk();
    session.submit(card, answer("one"));
    session.keepDraft(session.queue[0], answer("unfinished"));
    await browser.run(5000, (exchange) => exchange.refuse(status));
    assert.equal(session.problem.status, status);
    assert.equal(session.outbox.size, 1);
    assert.deepEqual(browser.refusals, []);
    await browser.run(1000);
    assert.deepEqual(texts(server.stored), ["one"]);
    assert.equal(server.drafts.get(2).explanation, "unfinished");
  });
}

test("a save that the reply calls neither saved nor refused stays, and is sent again after a pause", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  await browser.run(3000, (exchange) => {
    if (exchange.request) exchange.request.saves = [];
    return exchange.deliver();
  });
  assert.equal(session.outbox.size, 1);
  assert.ok(browser.syncs.length < 10);
  assert.ok(!queued(session).includes(card.pk));
  await browser.run(1000);
  assert.deepEqual(texts(server.stored), ["one"]);
});

test("a refused save becomes a draft, is reported once and holds up no other", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("bad"));
  session.submit(session.queue[0], answer("two"));
  const lost = await browser.nextRequest();
  lost.arrive();
  await lost.disconnect();
  await browser.run(20000);
  assert.deepEqual(texts(browser.refusals), ["bad"]);
  assert.deepEqual(texts(server.stored), ["two"]);
  assert.equal(session.outbox.size, 0);
  assert.equal(session.draftOf(card).explanation, "bad");
  assert.equal(server.drafts.size, 0, "an invalid draft would make the server refuse whole requests");
  assert.equal(browser.load().draftOf(card).explanation, "bad");
});

test("a refused save does not overwrite a newer draft", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("bad"));
  const slow = await browser.nextRequest();
  session.keepDraft(card, answer("newer"));
  await slow.deliver();
  await browser.run(1000);
  assert.deepEqual(texts(browser.refusals), ["bad"]);
  assert.equal(session.draftOf(card).explanation, "newer");
  assert.equal(server.drafts.get(card.pk).explanation, "newer");
});

test("a refused save leaves no draft over a newer save of its item", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("bad"));
  session.submit(card, answer("corrected"));
  await browser.run(100);
  assert.deepEqual(texts(server.stored), ["corrected"]);
  assert.equal(session.draftOf(card), null);
});

test("of two refused saves of one item, the later is the draft", async () => {
  const { browser, session, card } = await openDesk();
  session.submit(card, answer("bad"));
  session.submit(card, answer("bad again"));
  await browser.run(100);
  assert.equal(session.draftOf(card).explanation, "bad again");
});

// A full outbox

test("more saves than a request holds go out in order, with no pause between requests", async () => {
  const { server, browser, session } = await openDesk(200);
  for (const [index, text] of numbered(130).entries()) session.submit(server.card(index + 1), answer(text));
  await browser.run(100);
  assert.deepEqual(texts(server.stored), numbered(130));
  assert.deepEqual(queued(session), [131, 132, 133, 134]);
});

test("a draft does not go ahead of its item's save, which would erase it on the server", async () => {
  const { server, browser, session } = await openDesk(50);
  for (const [index, text] of numbered(30).entries()) session.submit(server.card(index + 1), answer(text));
  session.keepDraft(server.card(30), answer("second thoughts"));
  await browser.run(1000);
  assert.equal(server.drafts.get(30)?.explanation, "second thoughts");
});

test("a reload sends a full outbox, and offers none of its items again", async () => {
  const { server, browser, session } = await openDesk(60);
  for (const [index, text] of numbered(45).entries()) {
    session.submit(server.card(index + 1), answer(text));
    await browser.run(10, offline);
  }
  browser.fire("pagehide");
  reverseKeys(browser.localStorage);
  const reloaded = browser.load();
  await (await browser.nextRequest()).deliver();
  assert.deepEqual(queued(reloaded), []);
  await browser.run(0);
  assert.deepEqual(texts(server.stored), numbered(45));
  assert.deepEqual(queued(reloaded), [46, 47, 48, 49]);
});

test("saves keep their order within one millisecond, and when the clock is set back", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("save 1"));
  session.submit(card, answer("save 2"));
  browser.clockError = -60000;
  session.submit(card, answer("save 3"));
  reverseKeys(browser.localStorage);
  browser.load();
  await browser.run(0);
  assert.deepEqual(texts(server.stored), numbered(3));
});

// The browser's storage

test("one person's saves are not sent under another's login", async () => {
  const { server, browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  browser.load("workspace:bob");
  await browser.run(100);
  assert.deepEqual(server.stored, []);
  assert.equal(browser.load().outbox.size, 1);
});

test("an unreadable entry in storage hides no other", async () => {
  const { server, browser, session, card } = await openDesk();
  browser.localStorage.setItem("redmark:workspace:ann:save:damaged", "{");
  session.submit(card, answer("one"));
  browser.load();
  await browser.run(0);
  assert.deepEqual(texts(server.stored), ["one"]);
});

const BROKEN_STORAGE = {
  off: (browser) => Object.assign(browser, { localStorage: null, sessionStorage: null }),
  full: (browser) => Object.defineProperty(browser.localStorage, "setItem", { value: () => assert.fail("No room.") }),
};
for (const [state, breakStorage] of Object.entries(BROKEN_STORAGE)) {
  test(`with storage ${state}, saves still land, and leaving before they do brings a warning`, async () => {
    const { server, browser } = setUp();
    breakStorage(browser);
    const session = browser.load();
    await browser.run(0);
    session.submit(session.queue[0], answer("one"));
    await browser.run(3000, offline);
    assert.equal(browser.fire("beforeunload"), true);
    await browser.run(1000);
    assert.equal(browser.fire("beforeunload"), false);

    session.submit(session.queue[0], answer("two"));
    browser.fire("pagehide");
    browser.syncs.at(-1).arrive();
    assert.deepEqual(texts(server.stored), ["one", "two"]);
  });
}

test("with working storage, leaving brings no warning", async () => {
  const { browser, session, card } = await openDesk();
  session.submit(card, answer("one"));
  assert.equal(browser.fire("beforeunload"), false);
});

// Everything at once

/** Works at random on a bad network, then lets the network recover. Returns what was submitted, in order. */
async function workAtRandom(server, browser, random) {
  const submitted = [];
  const pick = (list) => list[random(list.length)];
  const anyCard = () => server.card(1 + random(8));
  const submit = () => {
    const card = pick([browser.session.queue[0], anyCard()]) ?? anyCard();
    const explanation = `${random(10) ? "good" : "bad"} ${submitted.length}`;
    submitted.push({ item: card.pk, explanation });
    browser.session.submit(card, answer(explanation));
  };
  const wait = () => browser.run(random(1500), unanswered);
  const reload = () => {
    if (random(2)) browser.fire("pagehide"); // a crash sends no closing request
    reverseKeys(browser.localStorage);
    browser.load();
  };
  const actions = [
    submit,
    submit,
    wait,
    wait,
    wait,
    () => pick([reload, wait, wait])(),
    () => pick(browser.waiting)?.deliver(),
    () => pick(browser.waiting)?.deliver(),
    () => pick(browser.waiting)?.disconnect(),
    () => pick(browser.waiting)?.refuse(pick([401, 403, 503])),
    () => pick(browser.syncs.slice(-6))?.arrive(), // even one that its page has given up on
    () => browser.session.keepDraft(anyCard(), answer("unfinished")),
    () => browser.session.setView({ order: pick(["import", "random"]) }),
    () => Object.assign(browser, { clockError: -random(5000) }),
  ];
  browser.load();
  for (let step = 0; step < 250; step++) await pick(actions)();
  for (const exchange of browser.waiting) await exchange.deliver();
  await browser.run(20000);
  return submitted;
}

test("on any network, every save is stored or reported exactly once, and each item's are in order", async () => {
  for (let seed = 1; seed <= 25; seed++) {
    const { server, browser } = setUp(30);
    const submitted = await workAtRandom(server, browser, seeded(seed));
    const bad = submitted.filter(({ explanation }) => explanation.startsWith("bad"));
    const good = submitted.filter((save) => !bad.includes(save));
    const byItem = (saves) => texts(saves.toSorted((a, b) => a.item - b.item));
    assert.deepEqual(byItem(server.stored), byItem(good), `seed ${seed}`);
    assert.deepEqual(byItem(browser.refusals), byItem(bad), `seed ${seed}`);
    assert.equal(browser.load().outbox.size, 0, `seed ${seed}`);
  }
});

// Work from elsewhere

test("a draft that newer work was built on is dropped, and one that it missed waits for a choice", async () => {
  for (const wasSent of [true, false]) {
    const { server, browser, session, card } = await openDesk();
    session.keepDraft(card, answer("mine"));
    await browser.run(1000, wasSent ? undefined : offline);
    const stamp = { ...server.stamps.get(1), elsewhere: 1 };
    server.stamps.set(1, stamp);
    server.drafts.set(1, { ...answer("theirs"), stamp });
    const reloaded = browser.load();
    await browser.run(1000);
    assert.equal(reloaded.draftOf(reloaded.queue[0]).explanation, "theirs");
    assert.equal(reloaded.rivalOf(reloaded.queue[0])?.explanation, wasSent ? undefined : "mine");
    assert.equal(server.drafts.get(1).explanation, "theirs");
  }
});

test("a page that is not watched gives its items back, and asks for them again later", async () => {
  const { browser, session } = await openDesk();
  browser.watching = false;
  await browser.run(60000);
  assert.deepEqual(
    browser.syncs.slice(1).map(({ request }) => request.closing),
    [true],
  );
  browser.watching = true;
  await browser.run(1000);
  assert.deepEqual(browser.syncs.at(-1).request.held, queued(session));
});
