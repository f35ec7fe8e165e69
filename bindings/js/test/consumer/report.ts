// What an app writes, the same for Node and for a bundler.

import { type Device, open, type Phase, VeilsumError, type VoucherSource } from "veilsum";

export interface Given {
  profile: number[];
  storage: string;
  leader: string;
  time: number;
}

export async function report({ profile, storage, leader, time }: Given, voucher: VoucherSource): Promise<Phase> {
  const device: Device = await open({ profile: new Uint8Array(profile), storage, leader });
  try {
    await device.enrol({ attributes: { plan: "free" }, since: time, voucher });
    await device.record({ screen: "home", taps: 5 }, { time: new Date(time) });
    // @ts-expect-error A list is not a value.
    const refusal: unknown = await device.record({ taps: [5] }).catch((error: unknown) => error);
    if (!(refusal instanceof VeilsumError)) throw new Error("a list was taken for a value");
    return (await device.flush()).phase;
  } finally {
    await device.close();
  }
}
