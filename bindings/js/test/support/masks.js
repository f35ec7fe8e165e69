// Reads uploads as docs/formats.md lays them out, independently of the package.

import assert from "node:assert/strict";

/** Each round's ciphertexts in a request, beside all that determines their masks. Other requests have none. */
export function wordsIn(body) {
  let at = 0;
  const take = (length) => body.subarray(at, (at += length));
  const number = (length) => take(length).readUIntLE(0, length);

  if (take(2).toString("latin1")[0] !== "B") return [];
  take(32);
  assert.equal(number(4), 1, "a device sends one entry at a time");
  const end = number(4) + at;
  if (take(1).toString("latin1") !== "U") return [];
  const [version, enrolment, found] = [number(1), take(16).toString("hex"), []];
  for (let runs = number(4); runs > 0; runs--) {
    const [measure, first, width] = [number(2), Number(take(8).readBigInt64LE()), number(2)];
    const rounds = Array.from({ length: number(4) / width }, () => take(8 * width).toString("hex"));
    const generation = version > 1 ? number(4) : 0;
    for (const [offset, words] of rounds.entries()) {
      found.push({ mask: `${enrolment} ${measure} ${first + offset} ${generation}`, generation, words });
    }
  }
  assert.equal(at, end, "the whole upload is read");
  return found;
}

/** Fails if any mask has served two values. Counts the ciphertexts that were sent again, and those of revisions. */
export function checkMasks(requests) {
  const seen = new Map();
  const counts = { repeats: 0, revisions: 0 };
  for (const { mask, generation, words } of requests.flatMap(({ body }) => wordsIn(body))) {
    assert.equal(words, seen.get(mask) ?? words, `the mask ${mask} served two values`);
    counts.repeats += Number(seen.has(mask));
    counts.revisions += Number(generation > 0);
    seen.set(mask, words);
  }
  return counts;
}
