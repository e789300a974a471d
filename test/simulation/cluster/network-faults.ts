/** Faults of the network. A partition lasts until the next one replaces it. */
import { FAST_NETWORK, type NetworkConditions } from '../platform/network.ts';
import type { Fault } from './fault-context.ts';

export const NETWORK_CONDITIONS: readonly NetworkConditions[] = [
  FAST_NETWORK,
  { maxLatencyMs: 3, lossProbability: 0, fragmentProbability: 0.3, windowBytes: 2048 },
  { maxLatencyMs: 20, lossProbability: 0.01, fragmentProbability: 0.1, windowBytes: 64 * 1024 },
  { maxLatencyMs: 120, lossProbability: 0.05, fragmentProbability: 0.1, windowBytes: 64 * 1024 },
];

export const NETWORK_FAULTS: Record<string, Fault> = {
  isolate: ({ cluster }, machine) => cluster.isolate(machine),

  'isolate-one-way'({ cluster }, machine) {
    const isOutgoing = cluster.random.nextBoolean();
    cluster.setPartition((source, destination) => (isOutgoing ? source : destination) === machine);
  },

  'cut-links'({ cluster }) {
    const { machines, random } = cluster;
    const cuts = new Map(machines.map((machine) => [machine, machines.filter(() => random.nextBoolean(0.35))]));
    cluster.setPartition((source, destination) => cuts.get(source)?.includes(destination) === true);
  },

  split({ cluster }) {
    const side = cluster.machines.filter(() => cluster.random.nextBoolean());
    cluster.setPartition((source, destination) => side.includes(source) !== side.includes(destination));
  },

  'reset-connections'({ cluster }, { address }) {
    for (const socket of [...cluster.network.openSockets]) {
      if (socket.localAddress === address && cluster.random.nextBoolean()) socket.injectReset();
    }
  },

  'change-latency'({ cluster }) {
    cluster.setPartition(undefined);
    cluster.network.conditions = cluster.random.pickItem(NETWORK_CONDITIONS);
  },

  'end-partition': ({ cluster }) => cluster.setPartition(undefined),
};
