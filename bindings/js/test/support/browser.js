import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { listen } from "../../example/trial.js";

/** Starts the Chromium that `$CHROMIUM` names, or the first on the path. */
export function launch() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("Chromium is not on the path; install it, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Serves the package's files as they are, and an empty page. It is isolated, so that its clock is precise. */
export async function servePackage(t) {
  const server = createServer(async ({ url }, response) => {
    const file = await readFile(new URL(`../../dist${url}`, import.meta.url)).catch(() => undefined);
    response.writeHead(file || url === "/" ? 200 : 404, {
      "content-type": url.endsWith(".js") ? "text/javascript" : "text/html",
      "cross-origin-opener-policy": "same-origin",
      "cross-origin-embedder-policy": "require-corp",
    });
    response.end(file ?? "<!doctype html><title>Test</title>");
  });
  t.after(() => server.close().closeAllConnections());
  return listen(server);
}

/** Opens a device as `window.device`. */
export async function openIn(page, site, options) {
  const profile = [...(await readFile(site.profile))];
  await page.evaluate(
    async ({ profile, options }) => {
      window.veilsum = await import("/browser.js");
      window.statuses = [];
      const onStatus = (status) => window.statuses.push(status);
      window.device = await window.veilsum.open({ profile: new Uint8Array(profile), onStatus, ...options });
    },
    { profile, options: { storage: "test", leader: site.proxy.origin, background: false, ...options } },
  );
}

/** Enrols the page's device. Returns its phase and the code of its problem, or the code of the error. */
export async function enrolIn(page, voucher, terms) {
  const name = `voucher${await page.evaluate(() => (window.enrolments = (window.enrolments ?? 0) + 1))}`;
  await page.exposeFunction(name, voucher);
  return page.evaluate(
    ({ name, terms }) =>
      window.device.enrol({ ...terms, voucher: (key) => window[name](key) }).then(
        ({ phase, problem }) => [phase, problem?.code].join(" ").trim(),
        (error) => error.code,
      ),
    { name, terms },
  );
}
