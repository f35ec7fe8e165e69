// A trial deployment with both servers on loopback, for the example and the tests.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, open, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const BUILDS = ["debug", "release"].map((build) => new URL(`../../../target/${build}/veilsum`, import.meta.url));

export const VEILSUM = process.env.VEILSUM
  ? resolve(process.env.VEILSUM)
  : (BUILDS.map((url) => fileURLToPath(url)).find(existsSync) ?? "veilsum");

/** Deploys the task with this text, for pages from `origins`. */
export async function startTrial(task, origins = []) {
  const folder = await mkdtemp(join(tmpdir(), "veilsum-"));
  const run = async (...words) => (await promisify(execFile)(VEILSUM, words, { cwd: folder })).stdout;
  const servers = [];
  const stop = async () => {
    await Promise.all(servers.map((server) => server.kill("SIGKILL") && once(server, "exit")));
    await rm(folder, { recursive: true, force: true });
  };
  const [leader, helper] = await freeAddresses(2);
  try {
    await writeFile(join(folder, "task.toml"), task);
    await run("deploy", "task.toml", "--dir", ".", "--leader", leader, "--helper", helper);
    await run("profile", "devices", "--out", "profile.bin");
    const settings = join(folder, "leader", "settings.toml");
    await writeFile(settings, `origins = ${JSON.stringify(origins)}\n${await readFile(settings, "utf8")}`);
    for (const [role, address] of Object.entries({ helper, leader })) {
      const log = await open(join(folder, `${role}.log`), "w");
      servers.push(spawn(VEILSUM, ["serve", role], { cwd: folder, stdio: ["ignore", "ignore", log.fd] }));
      await log.close();
      while (!(await isReady(address))) {
        if (servers.at(-1).exitCode !== null) throw new Error(await readFile(join(folder, `${role}.log`), "utf8"));
        await sleep(20);
      }
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    folder,
    profile: join(folder, "profile.bin"),
    // A browser would not trust the trial's certificate, and a server speaks plain HTTP on loopback.
    leader: `http://${leader}`,
    run,
    voucher: (stream, key, ...flags) => run("voucher", "devices", `--stream=${stream}`, `--key=${key}`, ...flags),
    stop,
  };
}

/** Starts `server` on loopback, and returns its origin. */
export async function listen(server, port = 0) {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

async function freeAddresses(count) {
  const servers = Array.from({ length: count }, () => createServer());
  const origins = await Promise.all(servers.map((server) => listen(server)));
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return origins.map((origin) => new URL(origin).host);
}

function isReady(address) {
  return fetch(`http://${address}/readyz`).then(
    (response) => response.ok,
    () => false,
  );
}
