/** Helpers for the tests of the patterns. */
import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import type { Worker } from '../../../client/patterns/index.ts';

/** Returns a unique name with braces that would break a hash tag, and characters that would break a script. */
export const createSpecialName = (): string => `}{'"]]\\%/é ${randomUUID()}`;

export function closeAfterTest<Data>(worker: Worker<Data>): Worker<Data> {
  onTestFinished(() => worker.close());
  return worker;
}

export const sortAscending = (numbers: Iterable<number>): number[] => [...numbers].sort((a, b) => a - b);
