/**
 * Lets code run at intervals while a long command blocks the event loop.
 *
 * Each loop whose length grows with the data calls `reportProgress`, directly or through a primitive such as the hash
 * function. That costs one subtraction, and reads no clock. A node that is stopped, blocked or in a loop that touches
 * no data reports nothing, which is how its cluster tells a hung node from a busy one.
 */

/** Between two calls of the listener: from about 50 microseconds to a few milliseconds of work. */
export const STEPS_PER_NOTIFICATION = 4096;
const BYTES_PER_STEP_LOG2 = 6;

const remainingSteps = Int32Array.of(STEPS_PER_NOTIFICATION);
let listener: (() => void) | undefined;

/** `onProgress` runs in the middle of a command, so it must neither throw nor access the keyspace. */
export function setProgressListener(onProgress: (() => void) | undefined): void {
  if (onProgress === listener) return;
  listener = onProgress;
  remainingSteps[0] = STEPS_PER_NOTIFICATION;
}

/** A step is the work on one element. `stepCount` must be below 2^31. */
export function reportProgress(stepCount = 1): void {
  if ((remainingSteps[0] -= stepCount) <= 0) notifyListener();
}

export function reportProcessedBytes(sizeBytes: number): void {
  reportProgress(1 + (sizeBytes >>> BYTES_PER_STEP_LOG2));
}

function notifyListener(): void {
  remainingSteps[0] = STEPS_PER_NOTIFICATION;
  listener?.();
}
