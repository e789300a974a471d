/** The interface of a scenario, and the context that it runs in. docs/chaos.md documents these names for users. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, Shard } from './harness/cluster.ts';
import type { Network } from './harness/network.ts';
import { moveSlot, type SlotMigration } from './harness/slot-migration.ts';
import type { RandomSource } from './random-source.ts';

export interface ScenarioClients {
  /** Waits until the clients have had more writes acknowledged. */
  progress(): Promise<void>;
  /** Adds `keyCount` keys of 1 kB under the hash tag `tag`. */
  fill(tag: string, keyCount: number): Promise<void>;
}

export interface ScenarioContext {
  readonly cluster: Cluster;
  readonly network: Network;
  readonly clients: ScenarioClients;
  readonly dice: RandomSource;
  /** From `--duration`. */
  readonly durationMs: number;
  /** Waits for the cluster to settle, and returns a shard chosen by the seed. */
  pickShard(): Promise<Shard>;
  moveSlot(migration: SlotMigration): Promise<void>;
  /** Sleeps for a duration in this range, chosen by the seed. */
  wait(minMs: number, maxMs?: number): Promise<void>;
}

export interface Scenario {
  readonly description: string;
  /** Clients are running when this is called. Faults that it leaves active are healed before the history is checked. */
  run(context: ScenarioContext): Promise<void>;
}

export interface NamedScenario extends Scenario {
  readonly name: string;
}

export interface RunnerContext extends ScenarioContext {
  /** Waits for the migrations that the scenario left running, and ignores their failures. */
  waitForMigrations(): Promise<unknown>;
}

export function createScenarioContext(
  cluster: Cluster,
  clients: ScenarioClients,
  random: RandomSource,
  durationMs: number,
): RunnerContext {
  const migrations: Promise<void>[] = [];
  return {
    cluster,
    network: cluster.network,
    clients,
    dice: random,
    durationMs,
    pickShard: async () => random.pick(await cluster.shards()),
    moveSlot(migration) {
      const completion = moveSlot(cluster, migration);
      migrations.push(completion);
      return completion;
    },
    wait: (minMs, maxMs = minMs) => sleep(random.between(minMs, maxMs)),
    waitForMigrations: () => Promise.allSettled(migrations),
  };
}
