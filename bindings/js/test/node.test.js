import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, readFile, rmdir, stat, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { promisify } from "node:util";

import { discard, open } from "../dist/node.js";
import { HOUR, startSite, taskWith, until } from "./support/site.js";

const TOTAL = "SELECT SUM(taps) FROM readings";

/** Node's arguments for running `code` with a `device`. */
function programWith(options, code) {
  const entry = JSON.stringify(new URL("../dist/node.js", import.meta.url));
  const opening = `const device = await (await import(${entry})).open(${JSON.stringify(options)});`;
  return ["--input-type=module", "--eval", opening + code];
}

test("numbers reach the analyst as they were meant", async (t) => {
  const site = await startSite(t);
  const device = await site.enrolled("numbers", {}, { since: new Date(site.hoursAgo(20)) });
  const cases = [
    [1e-7, "0.0000001"],
    [0.1 + 0.2, "0.3000000"],
    [1.1 * 3, "3.3000000"],
    [-0, "0.0000000"],
    [-12n, "-12.0000000"],
    [" 999.9999999 ", "999.9999999"],
    [2 / 3, "0.6666667", "isRounded"],
    [5e-324, "0.0000000", "isRounded"],
    [1e300, "1000.0000000", "isClamped"],
    [-(10n ** 40n), "-1000.0000000", "isClamped"],
  ];
  for (const [place, [spent, , flag]] of cases.entries()) {
    const time = new Date(site.hoursAgo(20 - place));
    const { isRounded, isClamped } = await device.record({ spent, taps: null, screen: undefined }, { time });
    assert.equal(isClamped, flag === "isClamped", String(spent));
    if (!isClamped) assert.equal(isRounded, flag === "isRounded", String(spent));
  }
  await device.flush();
  const rows = await site.ask("SELECT SUM(spent) FROM readings GROUP BY time HAVING COUNT(spent) > 0 ORDER BY time");
  assert.deepEqual(
    rows,
    cases.map(([, text]) => text),
  );
});

test("bad input is refused by name, changes nothing, and spoils no reading beside it", async (t) => {
  const site = await startSite(t);
  const device = await site.open("picky");
  await assert.rejects(device.record({ taps: 1 }), { code: "not-enrolled" });
  await assert.rejects(device.enrol({}), { code: "bad-argument", field: "voucher" });
  const secret = (error) => error.code === "unknown-category" && !error.message.includes("secret");
  await assert.rejects(device.enrol(site.enrolment("picky", { attributes: { plan: "secret" } })), secret);
  await assert.rejects(device.enrol(site.enrolment("picky", { consent: "ads" })), { code: "bad-consent" });
  await device.enrol(site.enrolment("picky"));

  const refused = [
    [{ code: "not-a-number", field: "taps" }, { taps: NaN }],
    [{ code: "not-a-number", field: "spent" }, { spent: -Infinity }],
    [
      { code: "not-a-number", field: "spent" },
      { taps: 1, spent: "1,5" },
    ],
    [{ code: "not-a-number", field: "taps" }, { taps: "\ud800" }],
    [{ code: "bad-argument", field: "taps" }, { taps: new Date() }],
    [{ code: "bad-argument", field: "taps" }, { taps: [1] }],
    [{ code: "bad-argument", field: "reading" }, new Map([["taps", 1]])],
    [{ code: "bad-argument", field: "reading" }, null],
    [
      { code: "unknown-name", field: "tapps" },
      { taps: 1, tapps: 1 },
    ],
    [secret, { taps: 1, screen: "secret".repeat(1e6) }],
    [{ code: "no-value" }, { screen: "home" }],
    [{ code: "bad-argument", field: "options" }, { taps: 1 }, new Date()],
    [{ code: "bad-argument", field: "time" }, { taps: 1 }, { time: new Date(NaN) }],
    [{ code: "bad-argument", field: "time" }, { taps: 1 }, { time: "2026-01-01" }],
    [{ code: "too-old" }, { taps: 1 }, { time: Date.now() / 1000 }],
    [{ code: "too-old" }, { taps: 1 }, { time: -8.64e15 }],
    [{ code: "future" }, { taps: 1 }, { time: Date.now() + HOUR }],
  ];
  await Promise.all(
    refused.flatMap(([error, ...given]) => [
      assert.rejects(device.record(...given), error),
      device.record({ taps: 1 }),
    ]),
  );
  assert.equal((await device.status()).recorded, refused.length);

  const small = await site.enrolled("small", { capacity: 2 });
  await small.record({ taps: 1 }, { time: site.hoursAgo(4) });
  await assert.rejects(small.record({ taps: 1 }, { time: site.hoursAgo(5) }), { code: "full" });

  await assert.rejects(open(), { code: "bad-argument" });
  for (const [code, options] of [
    ["bad-profile", { profile: new Uint8Array(9) }],
    ["unreadable", { profile: `${site.profile}.missing` }],
    ["unsupported", { wasm: site.profile }],
    ["local-storage", { storage: `${site.profile}/state` }],
    ["bad-argument", { storage: "" }],
    ["bad-argument", { capacity: 1.5 }],
    ["bad-argument", { scheduled: "false" }],
    ["bad-argument", { leader: "http://leader.invalid" }],
    ["bad-argument", { leader: "leader" }],
  ]) {
    await assert.rejects(site.open("unopened", options), { code });
  }
});

test("the state is private, and nothing is acknowledged or sent that is not in it", async (t) => {
  const site = await startSite(t);
  const [device, { storage }] = [await site.enrolled("disk"), site.options("disk")];
  const time = site.hoursAgo(5);
  await device.record({ taps: 1 }, { time });
  assert.equal((await stat(storage)).mode & 0o777, 0o600);

  await mkdir(`${storage}.new`);
  await assert.rejects(device.record({ taps: 10 }, { time }), { code: "local-storage" });
  await assert.rejects(device.flush(), { code: "local-storage" });
  assert.ok(!site.proxy.requests.some(({ isUpload }) => isUpload));
  await rmdir(`${storage}.new`);
  await device.record({ taps: 100 }, { time });
  await device.flush();
  assert.deepEqual(await site.ask(TOTAL), ["101"]);

  const state = await readFile(storage);
  for (const damaged of [state.subarray(0, -1), ""]) {
    await writeFile(storage, damaged);
    await assert.rejects(device.record({ taps: 1 }), { code: "damaged" });
    await assert.rejects(site.open("disk"), { code: "damaged" });
  }
  await discard(storage);
  assert.equal((await device.status()).phase, "new");
});

test("only the certificate in the profile is trusted, and only the leader's replies", async (t) => {
  const [site, impostor] = await Promise.all([startSite(t), startSite(t, { task: taskWith("1d") })]);
  const device = await site.enrolled("pinned", { leader: undefined });
  await device.record({ taps: 3 }, { time: site.hoursAgo(5) });

  const misled = await site.open("pinned", { leader: impostor.leader.replace("http:", "https:") });
  await assert.rejects(misled.flush(), { code: "bad-certificate" });
  await assert.rejects((await site.open("pinned", { leader: impostor.leader })).flush(), { code: "other-task" });
  const { storage } = site.options("pinned");
  await assert.rejects(impostor.open("", { storage }), { code: "other-deployment" });

  const proxied = await site.open("pinned");
  for (const [code, reply] of [
    ["unreachable", [502, "<h1>Bad gateway</h1>"]],
    ["malformed", [200, "<h1>Sign in to this network</h1>"]],
    ["busy", [429, JSON.stringify({ type: "urn:veilsum:problem:busy" })]],
  ]) {
    site.proxy.decide = () => reply;
    await assert.rejects(proxied.flush(), { code });
  }
  assert.equal((await device.flush()).waiting, 0);
  assert.deepEqual(await site.ask(TOTAL), ["3"]);
});

test("a profile for a public address goes by Node's authorities", async (t) => {
  const site = await startSite(t);
  await site.enrolled("public");
  const profile = `${site.profile}.public`;
  await site.run("profile", "devices", "--out", profile, "--leader", site.leader.replace("http:", "https:"));
  const options = { ...site.options("public"), profile, leader: undefined };
  await assert.rejects((await site.open("public", options)).flush(), { code: "bad-certificate" });

  const env = { ...process.env, NODE_EXTRA_CA_CERTS: `${site.folder}/leader/tls.crt` };
  await promisify(execFile)(process.execPath, programWith(options, "await device.flush();"), { env });
  assert.deepEqual(await site.ask("SELECT COUNT(DISTINCT stream) FROM readings"), ["1"]);
});

test("a device withdraws offline, returns, and is erased", async (t) => {
  const site = await startSite(t);
  const purposes = new Set();
  const onRequest = ({ purpose }) => purposes.add(purpose);
  const [leaver, erased] = [await site.enrolled("leaver", { onRequest }), await site.enrolled("erased", { onRequest })];
  await leaver.record({ taps: 1 }, { time: site.hoursAgo(8) });
  await leaver.record({ taps: 10 }, { time: site.hoursAgo(4) });
  await erased.record({ taps: 100 }, { time: site.hoursAgo(8) });
  await Promise.all([leaver.flush(), erased.flush()]);

  site.proxy.decide = () => "lose-request";
  assert.equal((await leaver.withdraw({ from: site.hoursAgo(6) })).phase, "withdrawing");
  assert.equal((await erased.erase()).phase, "erasing");
  assert.equal((await leaver.record({ taps: 1000 })).isLeftOut, true);
  await assert.rejects(leaver.enrol(site.enrolment("leaver")), { code: "has-left" });
  site.proxy.decide = () => "pass";
  assert.equal((await leaver.flush()).phase, "withdrawn");
  const { phase, stream, recorded } = await erased.flush();
  assert.deepEqual([phase, stream, recorded], ["erased", undefined, 0]);
  assert.deepEqual(await site.ask(TOTAL), ["1"]);
  assert.deepEqual([...purposes].sort(), ["check-in", "enrolment", "erasure", "upload", "withdrawal"]);

  assert.equal((await leaver.rejoin(site.enrolment("leaver"))).phase, "reporting");
  assert.equal((await leaver.record({ taps: 1 })).isLeftOut, false);
  assert.equal((await erased.rejoin(site.enrolment("returned"))).stream, "returned");
});

test("a failure is forgotten once another process has got through", async (t) => {
  const site = await startSite(t);
  const [device, other] = [await site.enrolled("twice", { background: true }), await site.open("twice")];
  site.proxy.decide = () => "lose-request";
  assert.equal((await device.withdraw()).problem.code, "unreachable");
  site.proxy.decide = () => "pass";
  assert.equal((await other.flush()).phase, "withdrawn");
  await until(async () => (await device.status()).problem === undefined);
});

test("closing stores the readings under way, and gives up a request", async (t) => {
  const site = await startSite(t);
  const device = await site.enrolled("closing");
  const held = site.proxy.nextUpload("hold-request");
  const flushed = assert.rejects(device.flush(), { code: "closed" });
  await held;
  const readings = Array.from({ length: 500 }, () => device.record({ taps: 1 }, { time: site.hoursAgo(5) }));
  await device.close();
  await Promise.all([flushed, ...readings]);
  await assert.rejects(device.record({ taps: 1 }), { code: "closed" });
  await (await site.open("closing")).flush();
  assert.deepEqual(await site.ask(TOTAL), ["500"]);
});

test("the timer keeps Node running only if it is told to", async (t) => {
  const site = await startSite(t, { task: taskWith("1s") });
  const device = await site.enrolled("daemon", {}, { since: undefined });
  const program = (options) =>
    programWith({ ...site.options("daemon"), background: true, ...options }, "await device.record({ taps: 1 });");
  await promisify(execFile)(process.execPath, program({}), { timeout: 60_000 });

  const daemon = spawn(process.execPath, program({ keepAlive: true, scheduled: false }), { stdio: "inherit" });
  t.after(() => daemon.kill("SIGKILL"));
  await until(async () => {
    const { recorded, waiting } = await device.status();
    return recorded === 2 && waiting === 0;
  });
  daemon.kill("SIGTERM");
  assert.deepEqual(await once(daemon, "exit"), [null, "SIGTERM"]);
});
