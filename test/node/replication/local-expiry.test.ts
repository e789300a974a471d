/** Expiry of keys on a writable replica. */
import { expect, test } from 'vitest';
import { readInfoNumber, waitUntil } from '../../support/index.ts';
import { startPair } from '../../support/replication.ts';

test("a writable replica removes its clients' expired keys, and leaves the primary's to the primary", async () => {
  const [primary, replica] = await startPair(
    { args: ['--enable-debug-command', 'yes'] },
    { args: ['--replica-read-only', 'no'] },
  );
  await primary.client.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  await replica.client.call('SET', 'lasting', 1, 'EX', 1000);
  await replica.client.call('SET', 'taken over', 1, 'EX', 1000);
  await primary.client.call('SET', 'taken over', 2, 'PX', 1);
  await primary.client.call('WAIT', 1, 0);
  await replica.client.call('SET', 'brief', 1, 'PX', 1);

  await waitUntil(async () => (await readInfoNumber(replica.client, 'expired_keys')) > 0);

  expect(await replica.client.call('INFO', 'keyspace')).toContain('db0:keys=2,');
});
