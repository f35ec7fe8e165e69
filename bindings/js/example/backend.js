// The app's back end. It serves the page and issues vouchers, and never sees an attribute or a reading.

import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";

import { listen, startTrial } from "./trial.js";

const TYPES = {
  ".bin": "application/octet-stream",
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

/** Starts the back end and a trial deployment for it. */
export async function startExample(port, task) {
  const server = createServer();
  const origin = await listen(server, port);
  const trial = await startTrial(task, [origin]).catch((error) => {
    server.close();
    throw error;
  });
  const policy = `default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self' ${trial.leader}`;
  server.on("request", async (request, response) => {
    const [status, type, body] = await answer(trial, request).catch((error) => {
      if (error.code === "ENOENT") return [404, "text/plain", "There is no such file."];
      console.error(error);
      return [500, "text/plain", "The back end failed."];
    });
    response.writeHead(status, { "content-type": type, "content-security-policy": policy }).end(body);
  });
  const stop = () => {
    server.close().closeAllConnections();
    return trial.stop();
  };
  return { origin, trial, stop };
}

async function answer(trial, { method, url }) {
  const path = url.split("?")[0];
  const key = /^\/vouchers\/([0-9a-f]{64})$/.exec(path)?.[1];
  if (method === "POST" && key) {
    // A real back end first checks who is asking, and limits how many devices each account may have.
    const stream = createHash("sha256").update(key).digest("hex").slice(0, 12);
    return [200, "text/plain", await trial.voucher(stream, key)];
  }
  if (path === "/trial.js") {
    return [200, TYPES[".js"], `export default ${JSON.stringify({ leader: trial.leader, name: trial.folder })};`];
  }
  if (path === "/profile.bin") return [200, TYPES[".bin"], await readFile(trial.profile)];

  const [, inPackage, name] =
    /^\/(veilsum\/)?((?:[\w-]+\/)*[\w-]+\.\w+)$/.exec(path === "/" ? "/index.html" : path) ?? [];
  const type = name && TYPES[extname(name)];
  if (!type) return [404, "text/plain", "There is no such file."];
  return [200, type, await readFile(new URL(`${inPackage ? "../dist" : "page"}/${name}`, import.meta.url))];
}
