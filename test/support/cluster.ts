/** The cluster of `slotkeep/testing`, closed when its test or suite ends. */
import { beforeAll } from 'vitest';
import { parseInfo } from '../../node/protocol/info-text.ts';
import { waitUntil } from '../../scripts/system/wait-until.ts';
import { TestCluster as Cluster, type ClusterOptions as Shape } from '../../scripts/testing/cluster.ts';
import { type Scope, suiteScope, testScope } from './scope.ts';
import { type ServerOptions, TestServer } from './server.ts';

export type ClusterOptions = Shape & Pick<ServerOptions, 'reference'>;
export type TestCluster = Cluster<TestServer>;

function createCluster(options: ClusterOptions, scope: Scope): TestCluster {
  return new Cluster(options, (nodeOptions) => new TestServer({ ...options, ...nodeOptions }, scope));
}

/** Starts a cluster for the current test. The default is three shards and no replicas. */
export function startCluster(options: ClusterOptions = {}): Promise<TestCluster> {
  return createCluster(options, testScope).start();
}

/** Starts one cluster for a file or `describe` block. Keys are not flushed between tests. */
export function useCluster(options: ClusterOptions = {}): TestCluster {
  const cluster = createCluster(options, suiteScope());
  beforeAll(async () => void (await cluster.start()));
  return cluster;
}

/**
 * Sends `signal` to `primary` once one of its replicas is in sync. Under CPU load a replica can leave the in-sync set
 * temporarily, and then cannot be promoted. Reference servers have no in-sync set.
 */
export async function killPrimary(primary: TestServer, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
  const client = await primary.connect();
  const hasInSyncReplica = async () =>
    parseInfo(await client.call<string>('CLUSTER', 'INFO')).cluster_shard_in_sync?.includes(',') ?? true;
  await waitUntil(hasInSyncReplica, { description: 'a replica to be in sync' });
  await primary.kill(signal);
}

/** Options for a single shard that replaces a Sentinel deployment. The service name is `main`. */
export const SENTINEL_CLUSTER: ClusterOptions = {
  shards: 1,
  replicas: 2,
  args: ['--sentinel-service-name', 'main', '--cluster-allow-cross-slot', 'yes', '--cluster-databases', '16'],
};
