import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { build, createServer, preview } from "vite";

import { launch } from "./support/browser.js";
import { startSite } from "./support/site.js";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

test("the packed package works in a fresh project, with its types, in Node and under Vite", async (t) => {
  const site = await startSite(t, { origins: ["*"] });
  const root = join(site.folder, "project");
  const run = async (command, ...words) => (await promisify(execFile)(command, words, { cwd: root })).stdout;
  await cp(join(PACKAGE, "test/consumer"), root, { recursive: true });
  await writeFile(join(root, "package.json"), JSON.stringify({ type: "module" }));
  const tarball = (await run("npm", "pack", "--silent", PACKAGE)).trim();
  await run("npm", "install", "--offline", "--no-audit", `./${tarball}`);

  const compile = (...flags) => run(join(PACKAGE, "node_modules/.bin/tsc"), "--strict", ...flags, "report.ts");
  await compile("--module", "nodenext", "--outDir", "out");
  await compile("--module", "preserve", "--noEmit");

  const profile = [...(await readFile(site.profile))];
  const given = { profile, storage: join(root, "state"), leader: site.leader, time: site.hoursAgo(4) };
  const { report } = await import(pathToFileURL(join(root, "out/report.js")));
  assert.equal(await report(given, (key) => site.voucher("node", key)), "reporting");

  const browser = await launch();
  t.after(() => browser.close());
  const address = { host: "127.0.0.1", port: 0 };
  const settings = () => ({ root, configFile: false, logLevel: "warn", server: address, preview: address });
  const servers = {
    development: async () => (await createServer(settings())).listen(),
    bundle: () => build(settings()).then(() => preview(settings())),
  };
  for (const [stream, start] of Object.entries(servers)) {
    const [server, page] = [await start(), await browser.newPage()];
    try {
      await page.exposeFunction("voucher", (key) => site.voucher(stream, key));
      await page.goto(server.resolvedUrls.local[0]);
      await page.waitForFunction(() => window.report);
      assert.equal(
        await page.evaluate((given) => window.report(given, (key) => window.voucher(key)), given),
        "reporting",
      );
    } finally {
      await page.close();
      await server.close();
    }
  }
  assert.deepEqual(await site.ask("SELECT SUM(taps), COUNT(DISTINCT stream) FROM readings"), ["15,3"]);
});
