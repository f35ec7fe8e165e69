import assert from "node:assert/strict";
import { copyFile } from "node:fs/promises";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { VeilsumError } from "../dist/node.js";
import { startSite, taskWith, until } from "./support/site.js";

test("vouchers", async (t) => {
  const site = await startSite(t);
  const expired = async (stream, key) => {
    const text = await site.voucher(stream, key, "--valid-for=1s");
    await sleep(1100);
    return text;
  };

  await t.test("a bad one is refused by name, and a good one still enrols the device", async () => {
    const other = await site.open("other");
    let othersVoucher;
    await other.enrol(
      site.enrolment("", { voucher: async (key) => (othersVoucher = await site.voucher("other", key)) }),
    );
    await site.run("setup", "devices", "task.toml", "--dir", "stranger", "--name", "stranger");
    const sources = [
      ["expired-voucher", (key) => expired("own", key)],
      ["stolen-voucher", () => othersVoucher],
      ["forged-voucher", (key) => site.run("voucher", "stranger", "--stream=own", `--key=${key}`)],
      ["already-enrolled", (key) => site.voucher("other", key)],
      ["bad-voucher", () => "<h1>Please sign in</h1>"],
      ["bad-voucher", () => undefined],
    ];
    const device = await site.open("own");
    for (const [code, voucher] of sources) {
      await assert.rejects(device.enrol(site.enrolment("", { voucher })), (error) => {
        assert.ok(error instanceof VeilsumError);
        assert.deepEqual([error.code, error.isTemporary], [code, false]);
        return true;
      });
      const { phase, problem } = await device.status();
      assert.deepEqual([phase, problem.code], ["needs-voucher", code]);
    }
    const { phase, stream, problem } = await device.enrol(site.enrolment("own"));
    assert.deepEqual([phase, stream, problem], ["reporting", "own", undefined]);
  });

  await t.test("one that expires while the device is offline is replaced", async () => {
    const device = await site.open("late");
    site.proxy.decide = () => "lose-request";
    const { phase, problem } = await device.enrol(site.enrolment("", { voucher: (key) => expired("late", key) }));
    assert.deepEqual([phase, problem.code], ["enrolling", "unreachable"]);
    site.proxy.decide = () => "pass";
    assert.equal((await device.enrol(site.enrolment("late"))).phase, "reporting");
  });

  await t.test("only one is asked for, and only once its key is stored", async () => {
    const keys = [];
    const voucher = async (key) => {
      keys.push(key);
      await copyFile(site.options("once").storage, site.options("snapshot").storage);
      return site.voucher("once", key);
    };
    const devices = [await site.open("once"), await site.open("once")];
    for (const status of await Promise.all(devices.map((own) => own.enrol(site.enrolment("", { voucher }))))) {
      assert.equal(status.phase, "reporting");
    }
    assert.equal(keys.length, 1);
    await (await site.open("snapshot")).enrol(site.enrolment("", { voucher }));
    assert.deepEqual(keys, [keys[0], keys[0]]);
  });
});

test("a device whose back end is down records, and enrols and reports by itself later", async (t) => {
  const site = await startSite(t, { task: taskWith("1s") });
  const device = await site.open("patient", { background: true });
  let isUp = false;
  const voucher = (key) => (isUp ? site.voucher("patient", key) : Promise.reject(new Error("offline")));
  const { phase, problem } = await device.enrol({ voucher });
  assert.deepEqual([phase, problem.code, problem.cause.message], ["needs-voucher", "no-voucher", "offline"]);
  await device.record({ taps: 4 });
  await assert.rejects(device.flush(), { code: "no-voucher", isTemporary: true });

  isUp = true;
  await until(async () => (await device.status()).waiting === 0);
  const uploads = () => site.proxy.requests.filter(({ isUpload }) => isUpload).length;
  const sent = uploads();
  // With no further reading it goes on reporting, and by then the first round is past grace.
  await until(() => uploads() >= sent + 2);
  assert.deepEqual(await site.ask("SELECT SUM(taps) FROM readings"), ["4"]);
});
