// Two real servers with a verified task, and devices for them.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { open } from "../../dist/node.js";
import { startTrial } from "../../example/trial.js";
import { startProxy } from "./proxy.js";

export const HOUR = 3_600_000;

export function taskWith(step = "1h") {
  return `
name = "app"
step = "${step}"
devices = "verified"
columns = { stream = "user", time = "at" }
attributes.plan.values = ["free", "paid"]
dimensions.screen.values = ["home", "search", "cart"]
measures.taps = { range = [0, 4294967295], combine = "sum" }
measures.spent = { range = [-1000, 1000], decimals = 7, combine = "sum" }
privacy = { mode = "exact", min_streams = 1 }
`;
}

/** Starts a deployment that lasts as long as the test `t`, with a proxy in front of its leader. */
export async function startSite(t, { task = taskWith(), origins } = {}) {
  const trial = await startTrial(task, origins);
  const proxy = await startProxy(trial.leader);
  const devices = [];
  t.after(async () => {
    await Promise.all(devices.map((device) => device.close()));
    proxy.stop();
    await trial.stop();
  });
  const thisHour = Math.floor(Date.now() / HOUR) * HOUR;
  const site = {
    ...trial,
    proxy,
    /** The start of a round. From three hours ago it is past grace. */
    hoursAgo: (hours) => thisHour - hours * HOUR,
    options: (name) => ({
      profile: trial.profile,
      storage: join(trial.folder, "states", name),
      leader: proxy.origin,
      background: false,
    }),
    async open(name, options) {
      const device = await open({ ...site.options(name), ...options });
      devices.push(device);
      return device;
    },
    enrolment: (stream, terms) => ({
      attributes: { plan: "free" },
      since: site.hoursAgo(12),
      voucher: (key) => trial.voucher(stream, key),
      ...terms,
    }),
    async enrolled(name, options, terms) {
      const device = await site.open(name, options);
      await device.enrol(site.enrolment(name, terms));
      return device;
    },
    /** The analyst's answer, as lines of CSV without the header. */
    async ask(sql) {
      const answer = await trial.run("query", "analyst", "--yes", "--format", "csv", "--sql", sql);
      return answer.trim().split("\n").slice(1);
    },
  };
  return site;
}

/** Waits for `condition`, for far longer than it should take. */
export async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries === 3000) throw new Error(`this never held: ${condition}`);
    await sleep(20);
  }
}
