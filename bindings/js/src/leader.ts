// Requests to the leader, and what its replies mean.

import { deadline } from "./deadline.js";
import { badArgument, messageOf, VeilsumError } from "./errors.js";
import type { Bytes, Transport } from "./host.js";

const PROBLEM_TYPE = "urn:veilsum:problem:";

/** Refuses plain HTTP to another machine, as a check-in holds the device's id and proof in the clear. */
export function leaderAt(text: string): URL {
  const expected = "an https: URL, or an http: URL on loopback, with no password or query";
  let url;
  try {
    url = new URL(text);
  } catch {
    throw badArgument("leader", expected);
  }
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  const isPrivate = url.protocol === "https:" || (url.protocol === "http:" && isLoopback);
  if (!isPrivate || url.href !== url.origin + url.pathname) throw badArgument("leader", expected);
  return url;
}

/** Gives the reply's body, or the reason in its problem document. It throws if the reply is not the leader's. */
export async function ask(
  transport: Transport,
  url: string,
  body: Bytes,
  closing: AbortSignal,
): Promise<Uint8Array | string> {
  try {
    const reply = await deadline(closing, (signal) => transport.post(url, body, signal));
    const answer = reply.status === 200 ? reply.body : reasonIn(reply.body);
    if (answer === undefined) throw new Error(`something else answered, with status ${String(reply.status)}`);
    return answer;
  } catch (cause) {
    if (cause instanceof VeilsumError) throw cause;
    const fix = "check the network, and for a page, that the leader's settings list its origin";
    const message = `${url} cannot be reached: ${messageOf(cause)}; ${fix}`;
    throw new VeilsumError("unreachable", message, { isTemporary: true, cause });
  }
}

function reasonIn(body: Uint8Array): string | undefined {
  try {
    const { type } = JSON.parse(new TextDecoder().decode(body)) as { type: string };
    return type.startsWith(PROBLEM_TYPE) ? type.slice(PROBLEM_TYPE.length) : undefined;
  } catch {
    return undefined;
  }
}
