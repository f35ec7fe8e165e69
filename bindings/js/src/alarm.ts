/** Timers stand still while a machine sleeps, and other processes change the state, so no wait is longer than this. */
const LONGEST_WAIT = 60_000;

/** The timer behind a device's background reports. */
export class Alarm {
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly ring: () => void,
    private readonly keepsAlive: boolean,
  ) {}

  /** Rings at `time` or before, in place of any earlier setting. */
  set(time: number | undefined): void {
    this.clear();
    this.#timer = setTimeout(this.ring, Math.min(Math.max((time ?? Infinity) - Date.now(), 0), LONGEST_WAIT));
    // In a browser a timer is a number.
    if (!this.keepsAlive && typeof this.#timer === "object") this.#timer.unref();
  }

  clear(): void {
    clearTimeout(this.#timer);
  }
}
