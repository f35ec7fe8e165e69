import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { startExample } from "../example/backend.js";
import { launch } from "./support/browser.js";

/** Checks that the page fits a laptop and a phone, and saves pictures of it if `$SCREENSHOTS` names a folder. */
async function look(page, name) {
  for (const width of [1280, 360]) {
    await page.setViewportSize({ width, height: 800 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${width}.png`), fullPage: true });
  }
}

test("a person takes part in the example, withdraws and erases", async (t) => {
  const task = await readFile(new URL("../example/task.toml", import.meta.url), "utf8");
  const { origin, stop } = await startExample(0, task.replace('"20s"', '"2s"'));
  t.after(stop);
  const browser = await launch();
  t.after(() => browser.close());
  const [page, errors, sent] = [await browser.newPage(), [], []];
  page.on("pageerror", (error) => errors.push(error));
  page.on("request", (request) => sent.push(decodeURI(request.url()), request.postDataBuffer()?.toString("latin1")));
  page.on("dialog", (dialog) => dialog.accept());
  const press = (name) => page.getByRole("button", { name }).click();
  const reach = (phase) => page.locator("#phase").getByText(phase, { exact: true }).waitFor();

  await page.goto(origin);
  await reach("Not taking part");
  await look(page, "new");
  await page.getByLabel("30 to 59").check();
  await press("Take part");
  await reach("Taking part");
  const notes = ["<img src=x onerror=alert(1)>", "Along the canal with Sam"];
  for (const [activity, minutes, note] of [
    ["Swim", "20", notes[0]],
    ["Cycle", "45", notes[1]],
  ]) {
    await page.getByLabel(activity).check();
    await page.getByLabel("Minutes").fill(minutes);
    await page.getByLabel("Note").fill(note);
    await press("Add");
    await page.locator("#diary").getByText(note).waitFor();
  }
  await page.locator("#requests").getByText("Report", { exact: true }).first().waitFor();
  await look(page, "reporting");

  await page.reload();
  await reach("Taking part");
  assert.deepEqual(await page.locator("#diary .note").allTextContents(), notes.toReversed());
  await press("Withdraw");
  await reach("Withdrawn");
  await press("Erase");
  await reach("Erased");
  await look(page, "erased");
  assert.equal(await page.evaluate(() => localStorage.length + document.querySelectorAll("#diary li").length), 0);
  assert.doesNotMatch(sent.join(), /canal|30 to 59|cycle/i);
  assert.deepEqual(errors, []);
  assert.equal(await page.locator("#error").textContent(), "");
});
