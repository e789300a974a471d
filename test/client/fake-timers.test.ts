/** The SDK under fake timers. */

import { expect, onTestFinished, test, vi } from 'vitest';
import { createLock } from '../../client/patterns/index.ts';
import { useServer } from '../support/index.ts';
import { createLinkedProject, runNode } from '../support/typescript-project.ts';
import { expectErrorCode, openClient } from './support.ts';

const server = useServer();

test("commands, timeouts and leases follow real time under Vitest's fake timers", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const client = openClient(server.url);
  expect(await client.incr('counter')).toBe(1);
  await expectErrorCode(client.with({ timeoutMs: 20 }).blpop('empty', 0), 'TIMEOUT');

  const lock = createLock(client, 'lock');
  const handle = await lock.acquire();
  vi.advanceTimersByTime(3_600_000);
  expect(handle.isHeld).toBe(true);
  await expectErrorCode(lock.acquire({ timeoutMs: 50 }), 'LOCK_TIMEOUT');
  expect(await handle.release()).toBe(true);
  expect(vi.getTimerCount()).toBe(0);

  vi.useRealTimers();
  expect(await openClient(server.url).incr('counter')).toBe(2);
});

test("a client works, and closes, under node:test's mock timers", async () => {
  const program = `
    const { createClient } = require('slotkeep');
    require('node:test').mock.timers.enable();
    const client = createClient('${server.url}');
    client.echo('reply').then(console.log)
      .then(() => client.with({ timeoutMs: 20 }).blpop('empty', 0))
      .catch((error) => console.log(error.code))
      .then(() => client.close());`;
  expect(await runNode(createLinkedProject(), '--eval', program)).toMatchObject({
    code: 0,
    stdout: 'reply\nTIMEOUT\n',
  });
});
