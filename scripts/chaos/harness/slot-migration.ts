/** Migrates a slot as an operator would: after any failure, finds the current primaries and resumes. */

import { Buf } from '../../../node/protocol/bytes.ts';
import { computeSlot } from '../../../node/protocol/slot.ts';
import { parseMigrations } from '../../admin/node-info.ts';
import { parseSlotRanges } from '../../admin/slot-plan.ts';
import { LOOPBACK } from '../../system/ports.ts';
import type { Cluster, MigrationKind, Shard } from './cluster.ts';
import type { ChaosNode } from './node.ts';
import { retryUntil } from './retry-until.ts';

const KEYS_PER_MIGRATE = 50;
const MIGRATE_TIMEOUT_MS = 2000;

export interface SlotMigration {
  readonly tag: string;
  readonly to: Shard;
  readonly kind: MigrationKind;
}

async function findPrimary({ primary, replica }: Shard): Promise<ChaosNode> {
  for (const node of [primary, replica]) if ((await node.readRole()) === 'primary') return node;
  throw new Error(`Neither ${primary.name} nor ${replica.name} is serving.`);
}

/** Returns true if, according to `observer`, the node `id` owns `slot`. */
async function isSlotOwner(observer: ChaosNode, id: string, slot: number): Promise<boolean> {
  const line = (await observer.readView()).find((node) => node.id === id);
  return parseSlotRanges(line?.slots ?? []).includes(slot);
}

async function advanceAtomically(source: ChaosNode, target: ChaosNode, slot: number): Promise<void> {
  if (parseMigrations(await source.call('CLUSTER', 'GETSLOTMIGRATIONS')).some(({ hasEnded }) => !hasEnded)) return;
  await source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', slot, slot, 'NODE', await target.readId());
}

async function advanceKeyByKey(source: ChaosNode, target: ChaosNode, slot: number): Promise<void> {
  const targetId = await target.readId();
  if (!(await isSlotOwner(target, targetId, slot))) {
    await target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', await source.readId());
    await source.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', targetId);
    const keys = (await source.call('CLUSTER', 'GETKEYSINSLOT', slot, KEYS_PER_MIGRATE)) as string[];
    // After a crash both nodes may have a key. REPLACE keeps the source's value, which is the one that clients read.
    const args = ['MIGRATE', LOOPBACK, target.port, '', 0, MIGRATE_TIMEOUT_MS, 'REPLACE', 'KEYS', ...keys];
    if (keys.length > 0) return void (await source.call(...args));
  }
  for (const node of [target, source]) await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', targetId);
}

/** Migrates the slot of `tag` from its current owner, and resolves once both shards report the new owner. */
export async function moveSlot(cluster: Cluster, { tag, to, kind }: SlotMigration): Promise<void> {
  const slot = computeSlot(Buf.of(tag), 0, Buffer.byteLength(tag));
  const from = await retryUntil(`the owner of slot ${slot}`, async () => {
    for (const shard of cluster.listInitialShards()) {
      const primary = await findPrimary(shard).catch(() => undefined);
      if (primary && (await isSlotOwner(primary, await primary.readId(), slot)))
        return { ...shard, name: primary.name };
    }
    return undefined;
  });
  if (from.tag === to.tag) return;
  const endFault = cluster.faultLog.begin(`slot ${slot} moves from ${from.name} to ${to.primary.name}, ${kind}`);
  await retryUntil(`slot ${slot} to move`, async () => {
    const [source, target] = [await findPrimary(from), await findPrimary(to)];
    const targetId = await target.readId();
    if ((await isSlotOwner(source, targetId, slot)) && (await isSlotOwner(target, targetId, slot))) return true;
    await (kind === 'atomic' ? advanceAtomically : advanceKeyByKey)(source, target, slot);
    return false;
  });
  endFault();
}
