const TIMEOUT_SECONDS = 60;

/** Gives `work` up after a minute or when the device closes, even if it ignores its signal, as it holds a lock. */
export async function deadline<T>(closing: AbortSignal, work: (signal: AbortSignal) => Promise<T> | T): Promise<T> {
  closing.throwIfAborted();
  const controller = new AbortController();
  const stopped = new Promise<never>((_, reject) => {
    controller.signal.onabort = () => {
      reject(controller.signal.reason as Error);
    };
  });
  const stop = () => {
    controller.abort(closing.reason ?? new Error(`no reply came in ${String(TIMEOUT_SECONDS)} seconds`));
  };
  const timer = setTimeout(stop, TIMEOUT_SECONDS * 1000);
  closing.addEventListener("abort", stop);
  try {
    return await Promise.race([stopped, (async () => work(controller.signal))()]);
  } finally {
    clearTimeout(timer);
    closing.removeEventListener("abort", stop);
  }
}
