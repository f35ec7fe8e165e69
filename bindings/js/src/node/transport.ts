import http from "node:http";
import https from "node:https";
import { TLSSocket } from "node:tls";

import { VeilsumError } from "../errors.js";
import { MEDIA_TYPE, type Transport } from "../host.js";

const LONGEST_REPLY = 16 << 20;

/** The leader closes an idle connection much later, so a request seldom meets one that is closing. */
const IDLE_MILLISECONDS = 4000;

/** Trusts only the certificate on the leader's card, or what that has signed. Without one, it goes by Node's authorities. */
export function transportTo(leader: URL, certificate: string): Transport {
  const client = leader.protocol === "https:" ? https : http;
  const agent = new client.Agent({
    keepAlive: true,
    timeout: IDLE_MILLISECONDS,
    rejectUnauthorized: true,
    ...(certificate ? { ca: [certificate] } : {}),
  });
  return {
    async post(url, body, signal) {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        const headers = { "content-type": MEDIA_TYPE, "content-length": body.length };
        const request = client.request(url, { method: "POST", headers, agent, signal }, resolve);
        request.on("error", (cause) => {
          const isDistrusted = request.socket instanceof TLSSocket && Boolean(request.socket.authorizationError);
          reject(isDistrusted ? distrust(leader, cause) : cause);
        });
        request.end(body);
      });
      const chunks: Buffer[] = [];
      let length = 0;
      for await (const chunk of response as AsyncIterable<Buffer>) {
        length += chunk.length;
        if (length > LONGEST_REPLY) throw new Error("the reply is too long");
        chunks.push(chunk);
      }
      return { status: response.statusCode ?? 0, body: Buffer.concat(chunks) };
    },

    close() {
      agent.destroy();
    },
  };
}

function distrust(leader: URL, cause: Error): VeilsumError {
  const fix = "check the address and this machine's clock, or write the profile again if the leader's card has changed";
  const message = `the certificate of ${leader.host} is not trusted: ${cause.message}; ${fix}`;
  return new VeilsumError("bad-certificate", message, { cause });
}
