/** Converts the node's configuration to `ClusterSettings`. */
import { VERSION } from '../execution/identity.ts';
import type { Config } from '../execution/settings/config.ts';
import { BIND, PORT, TLS_PORT } from '../execution/shared-settings.ts';
import { BUS_PORT_OFFSET, MAX_PORT } from '../protocol/addresses.ts';
import { MIN_REPLICAS_MAX_LAG, MIN_REPLICAS_TO_WRITE, TLS_REPLICATION } from '../replication/settings.ts';
import { getBoundHost } from './bus/addresses.ts';
import type { ClusterSettings } from './cluster-node.ts';
import {
  AVAILABILITY_ZONE,
  CLUSTER_ALLOW_PUBSUBSHARD_WHEN_DOWN,
  CLUSTER_ALLOW_READS_WHEN_DOWN,
  CLUSTER_ANNOUNCE_BUS_PORT,
  CLUSTER_ANNOUNCE_HOSTNAME,
  CLUSTER_ANNOUNCE_HUMAN_NODENAME,
  CLUSTER_ANNOUNCE_IP,
  CLUSTER_ANNOUNCE_PORT,
  CLUSTER_ANNOUNCE_TLS_PORT,
  CLUSTER_MAX_CLOCK_SKEW,
  CLUSTER_NODE_TIMEOUT,
  CLUSTER_PORT,
  CLUSTER_PREFERRED_ENDPOINT_TYPE,
  CLUSTER_REPLICA_ACK,
  CLUSTER_REPLICA_NO_FAILOVER,
  CLUSTER_REQUIRE_FULL_COVERAGE,
  SENTINEL_SERVICE_NAME,
  TLS_CLUSTER,
} from './settings.ts';

/** The settings that `readClusterSettings` reads and that may change at run time. */
export const LIVE_SETTINGS = [
  AVAILABILITY_ZONE,
  CLUSTER_ALLOW_PUBSUBSHARD_WHEN_DOWN,
  CLUSTER_ALLOW_READS_WHEN_DOWN,
  CLUSTER_ANNOUNCE_BUS_PORT,
  CLUSTER_ANNOUNCE_HOSTNAME,
  CLUSTER_ANNOUNCE_HUMAN_NODENAME,
  CLUSTER_ANNOUNCE_IP,
  CLUSTER_ANNOUNCE_PORT,
  CLUSTER_ANNOUNCE_TLS_PORT,
  CLUSTER_MAX_CLOCK_SKEW,
  CLUSTER_NODE_TIMEOUT,
  CLUSTER_PREFERRED_ENDPOINT_TYPE,
  CLUSTER_REPLICA_ACK,
  CLUSTER_REPLICA_NO_FAILOVER,
  CLUSTER_REQUIRE_FULL_COVERAGE,
  MIN_REPLICAS_MAX_LAG,
  MIN_REPLICAS_TO_WRITE,
  PORT,
  SENTINEL_SERVICE_NAME,
  TLS_REPLICATION,
];

export function getBusPort(config: Config): number {
  const setting = config.get(TLS_CLUSTER).value ? TLS_PORT : PORT;
  const port = config.get(setting).value;
  if (port === 0) throw new Error(`A cluster node needs a TCP port for its clients. Set --${setting.name}.`);
  const busPort = config.get(CLUSTER_PORT).value || port + BUS_PORT_OFFSET;
  if (busPort <= MAX_PORT) return busPort;
  throw new Error(
    `The cluster bus would need port ${busPort}, which does not exist. Lower --${setting.name} or pass --cluster-port.`,
  );
}

export function readClusterSettings(config: Config, busPort: number): ClusterSettings {
  const tlsPort = config.get(CLUSTER_ANNOUNCE_TLS_PORT).value || config.get(TLS_PORT).value;
  return {
    profile: {
      address: {
        host: config.get(CLUSTER_ANNOUNCE_IP).value || (getBoundHost(config.get(BIND).value) ?? ''),
        hostname: config.get(CLUSTER_ANNOUNCE_HOSTNAME).value,
        port: config.get(CLUSTER_ANNOUNCE_PORT).value || config.get(PORT).value,
        ...(tlsPort !== 0 && { tlsPort }),
        busPort: config.get(CLUSTER_ANNOUNCE_BUS_PORT).value || busPort,
      },
      name: config.get(CLUSTER_ANNOUNCE_HUMAN_NODENAME).value,
      zone: config.get(AVAILABILITY_ZONE).value,
      release: VERSION,
    },
    nodeTimeoutMs: config.get(CLUSTER_NODE_TIMEOUT).value,
    waitsForReplicas: config.get(CLUSTER_REPLICA_ACK).value === 'sync',
    mayFailOver: !config.get(CLUSTER_REPLICA_NO_FAILOVER).value,
    // As in Valkey, a lag of 0 turns the other setting off.
    minReplicas: config.get(MIN_REPLICAS_MAX_LAG).value > 0 ? config.get(MIN_REPLICAS_TO_WRITE).value : 0,
    maxClockSkewMs: config.get(CLUSTER_MAX_CLOCK_SKEW).value,
    replicatesOverTls: config.get(TLS_REPLICATION).value,
    requireFullCoverage: config.get(CLUSTER_REQUIRE_FULL_COVERAGE).value,
    allowReadsWhenDown: config.get(CLUSTER_ALLOW_READS_WHEN_DOWN).value,
    allowShardChannelsWhenDown: config.get(CLUSTER_ALLOW_PUBSUBSHARD_WHEN_DOWN).value,
    endpointType: config.get(CLUSTER_PREFERRED_ENDPOINT_TYPE).value,
    serviceName: config.get(SENTINEL_SERVICE_NAME).value,
  };
}
