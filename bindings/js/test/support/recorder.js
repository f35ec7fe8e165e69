// A process that records and sends until it is killed. It says which reading it begins, and which are acknowledged.

import { writeSync } from "node:fs";

import { open } from "../../dist/node.js";

const { options, readings } = JSON.parse(process.argv[2]);
const device = await open(options);

async function send() {
  for (;;) {
    await device.flush().catch((error) => {
      if (!error.isTemporary) throw error;
    });
  }
}

async function record() {
  for (const { id, screen, taps, time } of readings) {
    writeSync(1, `begun ${id}\n`);
    await device.record({ screen, taps }, { time });
    writeSync(1, `acknowledged ${id}\n`);
  }
}

await Promise.all([record(), send()]);
