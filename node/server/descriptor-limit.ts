/** Keeps `maxclients` within the open-file limit, so that clients never use the descriptors that data files need. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import { MAX_METRICS_CONNECTIONS } from '../observability/metrics-port.ts';
import { METRICS_PORT } from '../observability/settings.ts';
import { StartError } from '../platform/start-error.ts';
import type { Connections } from './net/connections.ts';
import { countClientDescriptors, REJECTED_SOCKET_COUNT } from './net/descriptors.ts';
import { MAXCLIENTS } from './net/settings.ts';

export function registerDescriptorLimit({ config, logger, platform }: FeatureContext, connections: Connections): void {
  const metricsReserve = config.get(METRICS_PORT).value === 0 ? 0 : MAX_METRICS_CONNECTIONS;
  let descriptorLimit = 0;
  let clientLimit = 0;

  function refreshLimits(): void {
    descriptorLimit = platform.host.readDescriptorLimit();
    clientLimit = countClientDescriptors(descriptorLimit, config.get(CLUSTER_ENABLED).value) - metricsReserve;
    connections.maxSocketCount = clientLimit + REJECTED_SOCKET_COUNT;
  }

  refreshLimits();
  if (clientLimit < 1) {
    throw new StartError(
      `The open-file limit of ${descriptorLimit} leaves no descriptor for clients. Raise ulimit -n.`,
    );
  }
  const requested = config.get(MAXCLIENTS).value;
  if (requested > clientLimit) {
    logger.warn(
      `maxclients is lowered from ${requested} to ${clientLimit}, because the open-file limit is ${descriptorLimit}. Raise ulimit -n for more.`,
    );
    config.get(MAXCLIENTS).set(clientLimit);
  }
  config.get(MAXCLIENTS).watch((clientCount) => {
    // prlimit may have raised the limit since startup.
    if (clientCount > clientLimit) refreshLimits();
    if (clientCount <= clientLimit) return;
    throw new Error(
      `The operating system is not able to handle the specified number of clients, try with ${clientLimit}`,
    );
  });
}
