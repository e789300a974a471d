/** The microtask queue, which belongs to the process and is deterministic. */

/** Resolves after the queue has been empty once. Waits for no timer or I/O. */
export async function drainMicrotasks(): Promise<void> {
  await undefined;
  // A tick that is requested from a microtask runs only after all microtasks, including those queued meanwhile.
  await new Promise(process.nextTick);
}
