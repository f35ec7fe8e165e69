// All of the example's use of veilsum. With a bundler, import from "veilsum".

import * as diary from "./diary.js";
import trial from "./trial.js";
import { open } from "./veilsum/browser.js";
import { isTakingPart, onAction, showDiary, showError, showRequest, showStatus } from "./view.js";

async function voucher(publicKey, signal) {
  showRequest("voucher", publicKey);
  const response = await fetch(`/vouchers/${publicKey}`, { method: "POST", signal });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

async function start() {
  const device = await open({
    profile: "/profile.bin",
    storage: trial.name,
    leader: trial.leader,
    onStatus: showStatus,
    onRequest: ({ purpose, body }) =>
      showRequest(purpose, Array.from(body, (byte) => byte.toString(16).padStart(2, "0")).join("")),
  });

  // Only the owner's click may bring a device back, so `rejoin` is here and `enrol` is at the start.
  onAction("join", async ({ age }) => {
    diary.setAge(age);
    await device.rejoin({ attributes: { age }, voucher });
  });
  onAction("add", async ({ activity, minutes, note }) => {
    const { isLeftOut } = await device.record({ activity, minutes });
    if (!isLeftOut) diary.add({ activity, minutes, note });
  });
  onAction("withdraw", () => device.withdraw());
  onAction("erase", async () => {
    if (!confirm("Erase your diary, and all that this device has sent?")) return;
    diary.clear();
    await device.erase();
  });

  diary.watch(showDiary);
  const status = await device.status();
  showStatus(status);
  if (isTakingPart(status.phase)) {
    await device.enrol({ attributes: { age: diary.read().age }, voucher });
  }
}

start().catch(showError);
