/**
 * An operator who keeps migrating slots between the shards, atomically and key by key.
 *
 * Each step follows from the latest records alone, so a step that failed or timed out is simply taken again.
 */
import type { ShardRecord, SlotMigration } from '../../../node/cluster/protocol/topology/records.ts';
import { listDataShards } from './cluster-state.ts';
import type { Command } from './connection.ts';
import { CLIENT_PORT } from './machine.ts';
import { includesSlot } from './record-monitor.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';

const MIGRATE_TIMEOUT_MS = 1000;
const MAX_STEP_INTERVAL_MS = 120;

function findOpenKeyMigration({ moves }: ShardRecord, slot: number): SlotMigration | undefined {
  const isOpen = ({ kind, stage }: SlotMigration) => kind === 'keys' && (stage === 'open' || stage === 'closing');
  return moves.find((migration) => isOpen(migration) && includesSlot(migration.ranges, slot));
}

export class Resharding {
  /** While false, migrations that have begun are finished, and no new one is started. */
  isActive = true;
  private readonly cluster: SimulatedCluster;
  private readonly slots: readonly number[];
  private readonly maxIdleMs: number;

  constructor(cluster: SimulatedCluster, slots: readonly number[], maxIdleMs: number) {
    this.cluster = cluster;
    this.slots = slots;
    this.maxIdleMs = maxIdleMs;
    for (const slot of slots) void this.manageSlot(slot);
  }

  /** Runs until the simulation ends. */
  private async manageSlot(slot: number): Promise<never> {
    const { cluster } = this;
    const { random, scheduler } = cluster;
    for (;;) {
      const shards = listDataShards(cluster);
      const owner = shards.find(({ slots }) => includesSlot(slots, slot));
      const isMigrating = shards.some(({ moves }) => moves.some(({ ranges }) => includesSlot(ranges, slot)));
      if (isMigrating) await this.advanceMigration(slot, owner, shards);
      else if (owner && this.isActive) await this.startMigration(slot, owner, shards);
      await scheduler.sleep(random.nextInteger(isMigrating ? MAX_STEP_INTERVAL_MS : this.maxIdleMs));
    }
  }

  private async sendToPrimary({ primary }: ShardRecord, ...command: Command) {
    const machine = this.cluster.findMachine(primary);
    return machine?.isReady ? this.cluster.send(machine, ...command) : undefined;
  }

  private async startMigration(slot: number, source: ShardRecord, shards: ShardRecord[]): Promise<unknown> {
    const { random } = this.cluster;
    const target = random.pickItem(shards.filter((shard) => shard !== source));
    if (target === undefined) return;
    if (random.nextBoolean(0.4))
      return this.sendToPrimary(target, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', source.primary);
    const isIncluded = (other: number) =>
      other === slot || (includesSlot(source.slots, other) && random.nextBoolean(0.3));
    const ranges = this.slots.filter(isIncluded).flatMap((other) => [other, other]);
    await this.sendToPrimary(source, 'CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', ...ranges, 'NODE', target.primary);
    if (random.nextBoolean(0.1)) await this.sendToPrimary(source, 'CLUSTER', 'CANCELSLOTMIGRATIONS');
  }

  /** An atomic migration needs no operator. The steps for the other kind are those of `valkey-cli --cluster reshard`. */
  private async advanceMigration(
    slot: number,
    source: ShardRecord | undefined,
    shards: ShardRecord[],
  ): Promise<unknown> {
    const { random } = this.cluster;
    const outgoing = source && findOpenKeyMigration(source, slot);
    const importers = shards.filter((shard) => shard !== source && findOpenKeyMigration(shard, slot));
    if (source === undefined || (outgoing === undefined && importers.length === 0)) return;
    const target = outgoing ? shards.find(({ id }) => id === outgoing.peer) : importers[0];
    const setSlot = (shard: ShardRecord, ...args: Command) =>
      this.sendToPrimary(shard, 'CLUSTER', 'SETSLOT', slot, ...args);
    const obsolete = target ? importers.find((shard) => shard !== target) : source;
    if (obsolete) await setSlot(obsolete, 'STABLE');
    if (target === undefined) return;

    if (findOpenKeyMigration(target, slot)?.peer !== source.id) return setSlot(target, 'IMPORTING', source.primary);
    if (outgoing === undefined) return setSlot(source, 'MIGRATING', target.primary);
    if (this.isActive && random.nextBoolean(0.03)) return setSlot(random.pickItem([source, target]), 'STABLE');
    const keys = await this.sendToPrimary(source, 'CLUSTER', 'GETKEYSINSLOT', slot, random.pickItem([2, 8, 200]));
    if (!Array.isArray(keys)) return;
    if (keys.length === 0) return setSlot(random.pickItem([source, target]), 'NODE', target.primary, 'TIMEOUT', 1000);
    const address = this.cluster.findMachine(target.primary)?.address;
    if (address === undefined) return;
    const options = [address, CLIENT_PORT, '', 0, MIGRATE_TIMEOUT_MS, 'REPLACE'];
    return this.sendToPrimary(source, 'MIGRATE', ...options, 'KEYS', ...(keys as string[]));
  }
}
