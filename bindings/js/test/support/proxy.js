// Stands between devices and the leader, keeps every request, and loses those that a test tells it to.

import { createServer, request as forward } from "node:http";
import { buffer } from "node:stream/consumers";

import { listen } from "../../example/trial.js";
import { wordsIn } from "./masks.js";

export async function startProxy(leader) {
  const proxy = {
    requests: [],
    /** Gives `pass`, `lose-request`, `lose-reply`, `hold-request`, `hold-reply`, or a status and a body. */
    decide: () => "pass",
    /** Applies `fate` to the next upload alone, and resolves when it has met it. */
    nextUpload(fate) {
      return new Promise((resolve) => {
        proxy.decide = (request) => {
          if (!request.isUpload) return "pass";
          proxy.decide = () => "pass";
          request.onFate = resolve;
          return fate;
        };
      });
    },
  };

  async function serve(incoming, response) {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming);
    const request = { url, headers, body, isUpload: wordsIn(body).length > 0 };
    if (method === "POST") proxy.requests.push(request);
    const fate = method === "POST" ? await proxy.decide(request) : "pass";
    if (Array.isArray(fate)) return response.writeHead(fate[0]).end(fate[1]);
    if (!fate.endsWith("request")) {
      const reply = await new Promise((resolve, reject) => {
        forward(leader + url, { method, headers, agent: false }, resolve)
          .on("error", reject)
          .end(body);
      });
      const replyBody = await buffer(reply);
      if (fate === "pass") return response.writeHead(reply.statusCode, reply.headers).end(replyBody);
    }
    if (fate.startsWith("lose")) response.destroy();
    request.onFate?.();
  }

  const server = createServer((incoming, response) => serve(incoming, response).catch(() => response.destroy()));
  return Object.assign(proxy, { origin: await listen(server), stop: () => server.close().closeAllConnections() });
}
