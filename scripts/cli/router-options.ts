/** The options of `slotkeep router`. */
import type { InferredOptionTypes } from 'yargs';
import { DEFAULT_MAX_PAUSE_MS, DEFAULT_PORT, PROXY_DEFAULTS } from '../../router/defaults.ts';

const defineStringOption = (describe: string) => ({ type: 'string', requiresArg: true, describe }) as const;
const defineNumberOption = (describe: string, value: number) =>
  ({ type: 'number', requiresArg: true, describe, default: value }) as const;

export const ROUTER_OPTIONS = {
  seed: {
    ...defineStringOption('A node of the cluster, as host:port. One reachable seed is enough'),
    array: true,
    demandOption: true,
  },
  port: defineNumberOption('The port to listen on', DEFAULT_PORT),
  bind: { ...defineStringOption('The addresses to listen on'), array: true, default: PROXY_DEFAULTS.bind },
  'protected-mode': {
    type: 'boolean',
    default: PROXY_DEFAULTS.protectedMode,
    describe: 'Serve only loopback clients while the default user has no password',
  },
  user: defineStringOption('The user that reads the slot map. Its password is in SLOTKEEP_PASSWORD'),
  'tls-cert-file': defineStringOption('Serve clients over TLS, with this certificate'),
  'tls-key-file': defineStringOption('The key of that certificate'),
  'tls-ca-cert-file': defineStringOption('Require client certificates signed by this CA'),
  'seed-tls': { type: 'boolean', describe: 'Connect to the cluster over TLS' },
  'seed-ca-cert-file': defineStringOption('The CA certificate that verifies the nodes'),
  'seed-cert-file': defineStringOption('The client certificate to present to the nodes'),
  'seed-key-file': defineStringOption('The key of that certificate'),
  'max-pause-ms': defineNumberOption('How long a command waits for a shard that is down', DEFAULT_MAX_PAUSE_MS),
  'max-clients': defineNumberOption('The maximum number of connected clients', PROXY_DEFAULTS.maxClients),
  'max-output-mb': defineNumberOption('Close a client with more unread output than this', PROXY_DEFAULTS.maxOutputMb),
  'max-memory-mb': defineNumberOption(
    'The limit on the buffers and the state of all clients together',
    PROXY_DEFAULTS.maxMemoryMb,
  ),
} as const;

export type RouterFlags = InferredOptionTypes<typeof ROUTER_OPTIONS>;
