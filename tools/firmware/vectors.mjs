// Holds the firmware, as WebAssembly, to the test vectors. Usage: node vectors.mjs FIRMWARE.wasm
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const firmware = new WebAssembly.Module(readFileSync(process.argv[2]));

// Whole numbers become text first, as many do not fit a double.
function vectors(crate) {
  const text = readFileSync(new URL(`../../crates/crypto/${crate}/tests/data/vectors-v1.json`, import.meta.url), "utf8");
  return JSON.parse(text.replace(/"[^"]*"|-?\d+/g, (token) => (token[0] === '"' ? token : `"${token}"`)));
}

const hex = (text) => [...Buffer.from(text, "hex")];
const number = (value) => [...new Uint8Array(BigInt64Array.of(BigInt(value)).buffer)];
const list = (items, write) => [number(items.length), items.map(write)];
const numbers = (values) => list(values, number);
const bytes = (values) => [number(values.length), [...values]];

// The frames that an entry point sends, in hex.
function run(entry, ...parts) {
  const [input, output, frames] = [parts.flat(Infinity), [], []];
  const line = { receive: () => input.shift() ?? assert.fail("the input ran out"), send: (byte) => output.push(byte) };
  assert.ok(new WebAssembly.Instance(firmware, { line }).exports[entry](), `${entry} refused its input`);
  while (output.length > 0) {
    frames.push(Buffer.from(output.splice(0, Buffer.from(output.splice(0, 4)).readUInt32LE())).toString("hex"));
  }
  return frames;
}

for (const vector of vectors("sfss").valid) {
  const { task_digest, tree_index, depth, lanes, point, randomness, value_index, first_round, values } = vector;
  const tree = [hex(task_digest), number(tree_index), number(depth), numbers(lanes)];
  const enrolment = [hex(point.padStart(32, "0")).reverse(), hex(randomness)];
  const frames = run("stream", tree, enrolment, number(value_index), number(first_round), numbers(values));
  const state = frames.pop();
  assert.deepEqual(frames, [...vector.keys, ...vector.ciphertexts_by_lane]);
  console.log(`stream: ${depth} bits in ${lanes.length} lane(s), ${state.length / 2} bytes of state`);
}

const point = (value) => [number(value), number(BigInt(value) >> 64n)];
const bounds = ({ low, high }) => [number(low), number(high)];
const copy = (own) => [bounds(own), number(own.value), list(own.trees, (pair) => pair.map(number))];
const term = (own) => [own.tree, own.is_negative, own.shift, own.bits].map(number);

for (const { name, context, full_lane_nodes, trees, measures, constraints, ...vector } of vectors("validity").cases) {
  const enrolment = [
    list(trees, (tree, index) => [hex(context), number(index), number(tree.depth), numbers(tree.lanes)]),
    trees.map((tree) => tree.keys.map((key) => bytes(hex(key)))),
    list(trees, (tree) => point(tree.point)),
    trees.map((tree) => [list(tree.heads, point), [tree.tail_bits, tree.last_tail, full_lane_nodes].map(number)]),
    list(measures, (measure) => [number(measure.width), list(measure.copies, copy)]),
    list(constraints, (constraint) => [bounds(constraint), list(constraint.terms, term)]),
    hex(context),
    vector.seeds.map(hex),
  ];
  for (const { runs, values, evidence } of vector.uploads) {
    const upload = list(runs, (own) => [[own.measure, own.generation, own.first].map(number), numbers(own.ciphertexts)]);
    assert.deepEqual(run("proof", enrolment, upload, numbers(values)), [...vector.supplements, evidence]);
  }
  console.log(`proof: ${name}`);
}

for (const { scheme, values, parties, range, state, label, randomness, message } of vectors("psa").valid) {
  const group = [number(scheme === "lattice"), numbers(values), number(parties), range.map(number)];
  const frames = run("sum", group, bytes(hex(state)), bytes(Buffer.from(label)), hex(randomness));
  assert.equal(frames[0], message);
  console.log(`sum: ${scheme} among ${parties} parties, ${frames[1].length / 2} bytes of state`);
}
