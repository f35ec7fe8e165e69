// Prints the package's size, and how long Chromium takes for a reading and its proof. Two real servers accept each upload.

import { readdir, readFile } from "node:fs/promises";
import { cpus } from "node:os";
import { gzipSync } from "node:zlib";

import { enrolIn, launch, openIn, servePackage } from "./support/browser.js";
import { HOUR, startSite } from "./support/site.js";

const ROUNDS = 200;

const PLAIN = `
name = "plain"
step = "1h"
columns = { stream = "id", time = "at" }
attributes.tariff.values = ["flat", "night"]
attributes.occupants.range = [1, 8]
measures.kwh = { decimals = 2, range = [0, 200] }
privacy = { mode = "exact", min_streams = 1 }
`;
const EXAMPLE = (await readFile(new URL("../example/task.toml", import.meta.url), "utf8")).replace('"20s"', '"1h"');

/** Runs in the page, and adds up the time inside WebAssembly. The longest call before a request is the one that made it. */
function instrument() {
  const { instantiate } = WebAssembly;
  window.calls = [];
  WebAssembly.instantiate = async (module) => {
    const { exports } = await instantiate(module);
    const veilsum_call = () => {
      const [start, results] = [performance.now(), exports.veilsum_call()];
      window.calls.push(performance.now() - start);
      return results;
    };
    return { exports: { ...exports, veilsum_call } };
  };
  const { fetch } = window;
  window.requests = [];
  window.fetch = (url, options) => {
    if (String(url).endsWith("/uploads")) window.requests.push([Math.max(...window.calls), options.body.length]);
    window.calls = [];
    return fetch(url, options);
  };
}

/** Runs in the page. */
async function exercise({ reading, times }) {
  const [inModule, durable] = [[], []];
  for (const time of times) {
    const start = performance.now();
    window.calls = [];
    await window.device.record(reading, { time });
    durable.push(performance.now() - start);
    inModule.push(window.calls.reduce((sum, own) => sum + own));
  }
  await window.device.flush();
  return { inModule, durable, uploads: window.requests };
}

async function measure(browser, task, reading) {
  const cleanups = [];
  const scope = { after: (cleanup) => cleanups.push(cleanup) };
  try {
    const origin = await servePackage(scope);
    const [site, page] = [await startSite(scope, { task, origins: [origin] }), await browser.newPage()];
    await page.addInitScript(instrument);
    await page.goto(origin);
    const options = { roundsPerUpload: 1, leader: site.leader };
    await openIn(page, site, options);
    const since = site.hoursAgo(ROUNDS);
    await enrolIn(page, (key) => site.voucher("measured", key), { since });
    const [[enrolment]] = await page.evaluate(() => window.requests);
    // A device often makes one upload in a page's life, with code that has yet to be compiled.
    await page.goto("about:blank");
    await page.goto(origin);
    await openIn(page, site, options);
    const times = Array.from({ length: ROUNDS }, (_, round) => since + round * HOUR);
    const { inModule, durable, uploads } = await page.evaluate(exercise, { reading, times });
    const median = (values) => Number(values.toSorted((one, other) => one - other)[values.length >> 1].toFixed(2));
    return {
      "record, in WebAssembly (ms)": median(inModule),
      "record, with IndexedDB (ms)": median(durable),
      "encrypt and prove a round (ms)": median(uploads.map(([time]) => time)),
      "the same, first in a page (ms)": median([uploads[0][0]]),
      "make the enrolment, once (ms)": median([enrolment]),
      "upload (bytes)": uploads[0][1],
    };
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

const dist = new URL("../dist/", import.meta.url);
const scripts = (await readdir(dist, { recursive: true })).filter((name) => /^(?!node).*\.js$/.test(name));
for (const [what, names] of Object.entries({ WebAssembly: ["veilsum.wasm"], "JavaScript, unminified": scripts })) {
  const bytes = Buffer.concat(await Promise.all(names.map((name) => readFile(new URL(name, dist)))));
  console.log(`${what}: ${bytes.length} bytes, ${gzipSync(bytes, { level: 9 }).length} gzipped`);
}

const browser = await launch();
try {
  console.log(`Chromium ${browser.version()} on ${cpus()[0].model}; medians of ${ROUNDS} rounds`);
  const plain = await measure(browser, PLAIN, { kwh: 1.25 });
  const example = await measure(browser, EXAMPLE, { activity: "run", minutes: 30 });
  const rows = Object.keys(plain).map((row) => [row, { "one measure": plain[row], "with a dimension": example[row] }]);
  console.table(Object.fromEntries(rows));
} finally {
  await browser.close();
}
