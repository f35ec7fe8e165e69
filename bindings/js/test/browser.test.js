import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { enrolIn, launch, openIn, servePackage } from "./support/browser.js";
import { checkMasks } from "./support/masks.js";
import { startSite, until } from "./support/site.js";

const browser = await launch();
after(() => browser.close());

/** A site, and a browser profile with no state. */
async function visit(t, isListed = true) {
  const [origin, context] = [await servePackage(t), await browser.newContext()];
  t.after(() => context.close());
  const site = await startSite(t, { origins: isListed ? [origin] : [] });
  const newTab = async (options) => {
    const page = await context.newPage();
    await page.goto(origin);
    await openIn(page, site, options);
    return page;
  };
  const enrol = (page, stream, voucher = (key) => site.voucher(stream, key)) =>
    enrolIn(page, voucher, { attributes: { plan: "paid" }, since: site.hoursAgo(12) });
  return { site, context, newTab, enrol };
}

const record = (page, reading, time) =>
  page.evaluate(({ reading, time }) => window.device.record(reading, { time }), { reading, time });
const flush = (page) =>
  page.evaluate(() =>
    window.device.flush().then(
      ({ waiting }) => waiting,
      ({ code }) => code,
    ),
  );
const status = (page) => page.evaluate(() => window.device.status());

test("a browser enrols, records offline, reloads, sends from two tabs and loses tabs in mid-send", async (t) => {
  const { site, context, newTab, enrol } = await visit(t);
  const options = { roundsPerUpload: 3 };
  await context.addCookies([{ name: "session", value: "secret", url: site.proxy.origin }]);
  const first = await newTab(options);
  assert.equal(await enrol(first, "browser"), "reporting");

  await context.setOffline(true);
  await record(first, { screen: "home", taps: 1 }, site.hoursAgo(12));
  await record(first, { screen: "cart", taps: 2, spent: 0.1 + 0.2 }, site.hoursAgo(11));
  assert.equal(await flush(first), "unreachable");
  await context.setOffline(false);
  await first.reload();
  await openIn(first, site, options);
  const { phase, waiting, recorded } = await status(first);
  assert.deepEqual({ phase, waiting, recorded }, { phase: "reporting", waiting: 2, recorded: 2 });

  // One tab dies before the leader has its upload, and the next before it has the receipt.
  for (const fate of ["hold-request", "hold-reply", "hold-request"]) {
    const [doomed, held] = [await newTab(options), site.proxy.nextUpload(fate)];
    await doomed.evaluate(() => void window.device.flush());
    await held;
    await record(doomed, { screen: "home", taps: 10 }, site.hoursAgo(10));
    await record(first, { screen: "home", taps: 100 }, site.hoursAgo(10));
    await doomed.close();
  }

  const second = await newTab(options);
  const busy = async (page) => {
    for (let hours = 12; hours > 2; hours--) {
      const readings = [1, 2, 3].map(() => record(page, { screen: "search", taps: 1 }, site.hoursAgo(hours)));
      const [outcome] = await Promise.all([flush(page), ...readings]);
      assert.equal(typeof outcome, "number", outcome);
    }
  };
  await Promise.all([busy(first), busy(second)]);
  assert.equal(await flush(second), 0);
  await first.waitForFunction(() => window.statuses.at(-1).recorded === 68 && window.statuses.at(-1).waiting === 0);

  const sql = "SELECT screen, SUM(taps), SUM(spent) FROM readings WHERE plan = 'paid' AND screen IS NOT NULL";
  assert.deepEqual(await site.ask(`${sql} GROUP BY screen ORDER BY screen`), [
    "cart,2,0.3000000",
    "home,331,",
    "search,60,",
  ]);
  const { repeats, revisions } = checkMasks(site.proxy.requests);
  assert.ok(repeats > 0 && revisions > 0);
  assert.ok(site.proxy.requests.every(({ headers }) => !headers.cookie && !headers.referer));
});

test("a device goes on as soon as the browser is online again", async (t) => {
  const { site, context, newTab, enrol } = await visit(t);
  await context.clock.install();
  const page = await newTab({ background: true });
  await enrol(page, "commuter");
  // With its timers stopped, only the event can wake it.
  await context.clock.pauseAt(Date.now() + 60_000);
  await context.setOffline(true);
  assert.equal(await page.evaluate(async () => (await window.device.withdraw()).phase), "withdrawing");
  await context.setOffline(false);
  await until(async () => (await status(page)).phase === "withdrawn");
  assert.equal(site.proxy.requests.at(-1).url, "/v1/uploads");
});

test("an expired or stolen voucher is refused by name", async (t) => {
  const { site, newTab, enrol } = await visit(t);
  const page = await newTab();
  const expired = (key) => site.voucher("own", key, "--valid-for=1s").then((text) => sleep(1100, text));
  assert.equal(await enrol(page, "own", expired), "expired-voucher");
  let taken;
  await enrol(await newTab({ storage: "other" }), "", async (key) => (taken = await site.voucher("other", key)));
  assert.equal(await enrol(page, "own", () => taken), "stolen-voucher");
  assert.equal(await enrol(page, "own"), "reporting");
});

test("a page that the leader does not list cannot reach it", async (t) => {
  const { site, newTab, enrol } = await visit(t, false);
  assert.equal(await enrol(await newTab(), "unlisted"), "enrolling unreachable");
  assert.deepEqual(site.proxy.requests, []);
});

test("a failed write loses only its own reading, and cleared data stays cleared", async (t) => {
  const { newTab, enrol } = await visit(t);
  const page = await newTab();
  await enrol(page, "cleared");
  const code = await page.evaluate(async () => {
    const { put } = IDBObjectStore.prototype;
    IDBObjectStore.prototype.put = function () {
      IDBObjectStore.prototype.put = put;
      this.transaction.abort();
    };
    return (await window.device.record({ taps: 1 }).catch((error) => error)).code;
  });
  assert.equal(code, "local-storage");
  await record(page, { taps: 1 });
  assert.equal((await status(page)).recorded, 1);

  await page.evaluate(() => new Promise((resolve) => (indexedDB.deleteDatabase("veilsum").onsuccess = resolve)));
  assert.equal((await status(page)).phase, "new");
});
