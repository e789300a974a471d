/** Keeps a router's clients within the open-file limit, so that it can always connect to the nodes. */
import { systemHost } from '../../node/platform/system/host.ts';
import { countClientDescriptors } from '../../node/server/net/descriptors.ts';
import { UserError } from '../terminal/user-error.ts';

/** Returns `maxClients`, or a lower number with a warning. */
export function limitRouterClients(maxClients: number): number {
  const descriptorLimit = systemHost.readDescriptorLimit();
  const clientLimit = countClientDescriptors(descriptorLimit, true);
  if (maxClients <= clientLimit) return maxClients;
  const cause = `the open-file limit is ${descriptorLimit}. Raise ulimit -n for more.`;
  if (clientLimit < 1) throw new UserError(`The router can accept no clients, because ${cause}`);
  console.error(`The router accepts at most ${clientLimit} clients, because ${cause}`);
  return clientLimit;
}
