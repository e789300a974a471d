/** Acquires the SDK's lock, holds it briefly, and releases it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { createLock, type LockHandle } from '../../../client/patterns/index.ts';
import { checkLock } from '../check/lock.ts';
import { toPatternName, type Workload } from './workload.ts';

/** Longer than a failover, so that a grant which the new primary has lost causes an overlap. */
const LEASE_MS = 4000;

const getLabel = (tag: string) => `lock ${tag}`;

export const locks: Workload = {
  intervalMs: 150,
  async step({ client, tag, random, record }) {
    const lock = createLock(client, toPatternName(tag), { leaseMs: LEASE_MS, autoRenew: false });
    let handle: LockHandle | undefined;
    await record({ key: getLabel(tag), op: 'acquire' }, async () => (handle = await lock.tryAcquire())?.token);
    if (!handle) return;
    await sleep(random.between(0, 200));
    await record({ key: getLabel(tag), op: 'release', argument: String(handle.token) }, async () =>
      Number(await handle?.release()),
    );
  },
  checkHistory: async ({ tag }, calls) => checkLock(getLabel(tag), calls, LEASE_MS),
};
