/** Helpers for tests that use the SDK. */
import { expect, onTestFinished } from 'vitest';
import { type Client, type ClientOptions, createClient } from '../../client/index.ts';

/** Creates a client that is destroyed when the test ends. */
export function openClient(url: string | string[], options: ClientOptions = {}): Client {
  const client = createClient(url, options);
  onTestFinished(() => client.destroy());
  return client;
}

/** Expects a SlotkeepError with `code`, whose message contains `message`. */
export async function expectErrorCode(promise: Promise<unknown>, code: string, message = ''): Promise<void> {
  await expect(promise).rejects.toMatchObject({
    name: 'SlotkeepError',
    code,
    message: expect.stringContaining(message),
  });
}

export const createRange = (count: number): number[] => Array.from({ length: count }, (_, i) => i);
