import { describe } from 'vitest';
import { describeFailover } from '../client/failover-scenarios.ts';
import { describeClient } from '../client/scenarios.ts';
import { useCluster } from '../support/index.ts';

describe('the SDK against a Valkey cluster', () => {
  const cluster = useCluster({ reference: 'valkey' });
  describeClient('cluster', () => cluster.url);
});

describe('the SDK against Valkey with replicas', () => {
  describeFailover({
    reference: 'valkey',
    args: ['--cluster-node-timeout', '2000', '--repl-diskless-sync-delay', '0'],
  });
});
