/** Ends a wait when its timeout elapses or its signal is aborted. */
import { clearTimeout, setTimeout } from '../node/protocol/real-timers.ts';
import type { CallContext } from './call.ts';
import { createAbortedError, SlotkeepError } from './errors.ts';

type CancelCallback = (error: SlotkeepError) => void;

/** Each signal gets one shared listener, since `addEventListener` takes time linear in the number of listeners. */
const callbacksBySignal = new WeakMap<AbortSignal, Set<CancelCallback>>();

function getAbortCallbacks(signal: AbortSignal): Set<CancelCallback> {
  const existing = callbacksBySignal.get(signal);
  if (existing) return existing;
  const callbacks = new Set<CancelCallback>();
  callbacksBySignal.set(signal, callbacks);
  signal.addEventListener('abort', () => {
    for (const onCancel of callbacks) onCancel(createAbortedError(signal));
  });
  return callbacks;
}

/**
 * Calls `onCancel` after `timeoutMs`, unless that is 0, or when `signal` is aborted. Returns a function that clears
 * both.
 */
export function startTimeout(
  { timeoutMs, signal }: Pick<CallContext, 'timeoutMs' | 'signal'>,
  onCancel: CancelCallback,
): () => void {
  const timer = timeoutMs === 0 ? undefined : setTimeout(cancelWithTimeout, timeoutMs, onCancel, timeoutMs);
  const callbacks = signal && getAbortCallbacks(signal).add(onCancel);
  return () => {
    clearTimeout(timer);
    callbacks?.delete(onCancel);
  };
}

function cancelWithTimeout(onCancel: CancelCallback, timeoutMs: number): void {
  onCancel(new SlotkeepError('TIMEOUT', `No reply arrived within ${timeoutMs} ms. The command may still run.`));
}

/** Settles like `promise`, unless the timeout or the signal of `limits` fires first. */
export function withTimeout<T>(limits: Pick<CallContext, 'timeoutMs' | 'signal'>, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    if (limits.signal?.aborted) reject(createAbortedError(limits.signal));
    promise.then(resolve, reject).finally(startTimeout(limits, reject));
  });
}
