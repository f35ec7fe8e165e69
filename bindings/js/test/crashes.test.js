import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { checkMasks, wordsIn } from "./support/masks.js";
import { startSite, until } from "./support/site.js";

const RECORDER = fileURLToPath(new URL("support/recorder.js", import.meta.url));
const SCREENS = ["home", "search", "cart"];
const [HOURS, DIGITS, KILLS, READINGS_EACH] = [24, 16, 60, 12];

/** A Lehmer generator of whole numbers below a bound. */
function seeded(seed) {
  let state = seed;
  return (bound) => (state = (state * 48271) % 0x7fffffff) % bound;
}

/** Each reading has its own digit, in base 4, of one round and screen. So the totals show how often each has counted. */
function allReadings(site, random) {
  const readings = [];
  for (let id = 0; id < HOURS * SCREENS.length * DIGITS; id++) {
    const [hour, screen, digit] = [id % HOURS, Math.floor(id / HOURS) % SCREENS.length, Math.floor(id / HOURS / 3)];
    const reading = { id, screen: SCREENS[screen], taps: 4 ** digit, time: site.hoursAgo(3 + hour) };
    readings.splice(random(id + 1), 0, reading);
  }
  return readings;
}

function startRecorder(t, options, readings, onLine) {
  const child = spawn(process.execPath, [RECORDER, JSON.stringify({ options, readings })], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => child.kill("SIGKILL"));
  createInterface(child.stdout).on("line", onLine);
  return child;
}

test("two processes share a device and are killed at random, and every acknowledged reading counts once", async (t) => {
  const seed = Number(process.env.VEILSUM_SEED ?? 1);
  const [site, random] = [await startSite(t), seeded(seed)];
  const settings = { roundsPerUpload: 2 };
  const device = await site.enrolled("shared", settings, { since: site.hoursAgo(3 + HOURS) });
  const readings = allReadings(site, random);
  const plans = Array.from({ length: KILLS }, (_, life) => ({
    own: readings.slice(life * READINGS_EACH, (life + 1) * READINGS_EACH),
    lines: 1 + random(2 * READINGS_EACH),
    delay: random(40),
  }));

  t.after(() => plans.splice(0));

  const running = new Set();
  site.proxy.decide = ({ isUpload }) => {
    // The worst moment to die is just after a ciphertext has left.
    if (isUpload && random(6) === 0) for (const child of running) child.kill("SIGKILL");
    return isUpload ? (["lose-request", "lose-reply"][random(5)] ?? "pass") : "pass";
  };
  const said = new Set();
  const live = async () => {
    while (plans.length > 0) {
      const { own, lines, delay } = plans.shift();
      let heard = 0;
      const child = startRecorder(t, { ...site.options("shared"), ...settings }, own, (line) => {
        said.add(line);
        running.add(child);
        if (++heard === lines) setTimeout(() => child.kill("SIGKILL"), delay);
      });
      assert.deepEqual(await once(child, "close"), [null, "SIGKILL"]);
      running.delete(child);
    }
  };
  await Promise.all([live(), live()]);

  site.proxy.decide = () => "pass";
  const { waiting, lost, recorded } = await device.flush();
  assert.deepEqual({ waiting, lost }, { waiting: 0, lost: 0 });
  const totals = new Map();
  for (const row of await site.ask("SELECT time, screen, SUM(taps) FROM readings GROUP BY ALL")) {
    const [time, screen, taps] = row.split(",");
    totals.set(`${Date.parse(time)} ${screen}`, Number(taps));
  }
  let [counted, acknowledged] = [0, 0];
  for (const { id, screen, taps, time } of readings) {
    const times = Math.floor((totals.get(`${time} ${screen}`) ?? 0) / taps) % 4;
    const [least, most] = ["acknowledged", "begun"].map((word) => Number(said.has(`${word} ${id}`)));
    assert.ok(least <= times && times <= most, `with seed ${seed}, reading ${id} counts ${times} times`);
    counted += times;
    acknowledged += least;
  }
  assert.equal(counted, recorded);
  const { repeats, revisions } = checkMasks(site.proxy.requests);
  t.diagnostic(JSON.stringify({ acknowledged, counted, requests: site.proxy.requests.length, repeats, revisions }));
  assert.ok(acknowledged > 0 && repeats > 0 && revisions > 0, "the run reached the cases that matter");

  // A process that opens the device clears away what the killed ones left.
  await (await site.open("shared")).flush();
  assert.deepEqual(await readdir(`${site.options("shared").storage}.lock`, { recursive: true }), ["exchange", "state"]);
});

test("a process that is stuck in mid-send keeps no reading waiting, and its death frees the device", async (t) => {
  const site = await startSite(t);
  // The path is longer than a socket's may be.
  const name = "long/".repeat(30) + "state";
  const device = await site.enrolled(name);
  const held = site.proxy.nextUpload("hold-reply");
  const child = startRecorder(t, site.options(name), [], assert.fail);
  await held;

  await device.record({ taps: 7 }, { time: site.hoursAgo(5) });
  const [sent, flushed] = [site.proxy.requests.length, device.flush()];
  await until(async () => (await device.status()).waiting === 1);
  assert.equal(site.proxy.requests.length, sent);
  child.kill("SIGKILL");
  assert.equal((await flushed).waiting, 0);
  assert.deepEqual(await site.ask("SELECT SUM(taps) FROM readings"), ["7"]);
  checkMasks(site.proxy.requests);
});

test("a lost receipt costs no reading, and the check of masks notices another value", async (t) => {
  const site = await startSite(t);
  const device = await site.enrolled("unsure", { roundsPerUpload: 4 });
  await device.record({ taps: 1 }, { time: site.hoursAgo(10) });
  await device.record({ taps: 10 }, { time: site.hoursAgo(8) });
  site.proxy.nextUpload("lose-reply");
  await assert.rejects(device.flush(), { code: "unreachable" });
  const { body } = site.proxy.requests.at(-1);
  // The next upload would otherwise repeat only part of the last.
  await device.record({ taps: 100 }, { time: site.hoursAgo(12) });
  assert.equal((await device.flush()).lost, 0);
  assert.deepEqual(await site.ask("SELECT SUM(taps) FROM readings"), ["111"]);
  checkMasks(site.proxy.requests);

  const other = Buffer.from(body);
  other[body.indexOf(wordsIn(body).at(-1).words, 0, "hex")] ^= 1;
  assert.throws(() => checkMasks([...site.proxy.requests, { body: other }]), /served two values/);
});
