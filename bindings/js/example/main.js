// Runs the example until it is interrupted.

import { readFile } from "node:fs/promises";

import { startExample } from "./backend.js";
import { VEILSUM } from "./trial.js";

const task = await readFile(new URL("task.toml", import.meta.url), "utf8");
const { origin, trial, stop } = await startExample(Number(process.env.PORT ?? 8080), task);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, stop);

console.log(`Open ${origin}. Each browser or browser profile is one device, and a total needs three.

As the analyst, a minute after they have added something:

  ${VEILSUM} query ${trial.folder}/analyst \\
    --sql "SELECT activity, SUM(minutes) FROM readings GROUP BY activity"`);
