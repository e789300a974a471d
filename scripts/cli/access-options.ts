/** The options that select a running cluster and authenticate to it. */
import type { InferredOptionTypes } from 'yargs';

const defineConnectionOption = (describe: string) =>
  ({ type: 'string', requiresArg: true, group: 'Connection:', describe }) as const;

export const FILE_OPTION = {
  alias: 'f',
  type: 'string',
  requiresArg: true,
  describe: 'The cluster file',
  defaultDescription: './cluster.yml, if there is one',
} as const;

export const ACCESS_OPTIONS = {
  seed: defineConnectionOption('host:port of any node, instead of the local cluster'),
  file: { ...FILE_OPTION, group: 'Connection:' },
  user: { ...defineConnectionOption('An ACL user'), defaultDescription: '$SLOTKEEP_USER' },
  'password-file': {
    ...defineConnectionOption('A file that holds the password'),
    defaultDescription: 'the password is $SLOTKEEP_PASSWORD',
  },
  tls: { type: 'boolean', group: 'Connection:', describe: 'Connect over TLS. Each --tls-*-file implies it' },
  'tls-ca-cert-file': defineConnectionOption('The CA certificate that verifies the nodes'),
  'tls-cert-file': {
    ...defineConnectionOption('The client certificate to present to the nodes'),
    implies: 'tls-key-file',
  },
  'tls-key-file': { ...defineConnectionOption('The key of that certificate'), implies: 'tls-cert-file' },
} as const;

export type AccessFlags = Partial<InferredOptionTypes<typeof ACCESS_OPTIONS>>;
