/** Settings that several features read. */
import { defineSetting, GIB, MIB } from './settings/setting.ts';
import {
  memorySize,
  parseSizeBytes,
  portNumber,
  splitOnWhitespace,
  stringList,
  ValueError,
  type ValueType,
  yesNo,
  yesNoWithSynonyms,
} from './settings/value-types.ts';

const MAX_BIND_ADDRESSES = 16;

const addresses = stringList(
  'a list of addresses',
  (tokens) => tokens.length > MAX_BIND_ADDRESSES && 'Too many bind addresses specified.',
);

export interface OutputLimit {
  /** A client with this much unsent output is dropped at once. 0 is no limit. */
  readonly hardBytes: number;
  /** A client that stays above this for `softSeconds` is dropped. 0 is no limit. */
  readonly softBytes: number;
  readonly softSeconds: number;
}

const CLIENT_CLASSES = ['normal', 'replica', 'pubsub'] as const;

export type OutputLimits = Record<(typeof CLIENT_CLASSES)[number], OutputLimit>;

function formatLimitLines(limits: OutputLimits): string[][] {
  return CLIENT_CLASSES.map((name) => {
    const { hardBytes, softBytes, softSeconds } = limits[name];
    return [name, ...[hardBytes, softBytes, softSeconds].map(String)];
  });
}

const outputLimits: ValueType<OutputLimits> = {
  expects: 'normal, replica or pubsub, then a hard size, a soft size and seconds',
  parse(text, current) {
    const tokens = splitOnWhitespace(text.toLowerCase().replaceAll('slave', 'replica'));
    if (tokens.length === 0 || tokens.length % 4 !== 0) {
      throw new ValueError('Wrong number of arguments in buffer limit configuration.');
    }
    const limits = { ...current };
    for (let index = 0; index < tokens.length; index += 4) {
      const name = CLIENT_CLASSES.find((candidate) => candidate === tokens[index]);
      if (!name) throw new ValueError('Invalid client class specified in buffer limit configuration.');
      const hardBytes = parseSizeBytes(tokens[index + 1]) ?? Number.NaN;
      const softBytes = parseSizeBytes(tokens[index + 2]) ?? Number.NaN;
      const softSeconds = /^\d+$/.test(tokens[index + 3]) ? Number(tokens[index + 3]) : Number.NaN;
      if (![hardBytes, softBytes, softSeconds].every(Number.isSafeInteger)) {
        throw new ValueError('Error in hard, soft or soft_seconds setting in buffer limit configuration.');
      }
      limits[name] = { hardBytes, softBytes, softSeconds };
    }
    return limits;
  },
  // Tools that read CONFIG GET expect the class under its old name.
  print: (limits) => formatLimitLines(limits).flat().join(' ').replace('replica', 'slave'),
  toLines: formatLimitLines,
};

export const PORT = defineSetting({
  name: 'port',
  topic: 'Network',
  type: portNumber,
  defaultValue: 6379,
  summary: 'TCP port for clients. 0 turns TCP off.',
});

export const BIND = defineSetting({
  name: 'bind',
  topic: 'Network',
  type: addresses,
  defaultValue: ['127.0.0.1', '-::1'],
  summary:
    'Addresses to listen on. `*` is all of IPv4 and `::*` all of IPv6. One that starts with `-` is skipped if the host lacks it.',
});

export const PROTECTED_MODE = defineSetting({
  name: 'protected-mode',
  topic: 'Network',
  type: yesNo,
  defaultValue: true,
  summary: 'Refuses clients from other hosts while there is no password.',
});

export const PROTO_MAX_BULK_LEN = defineSetting({
  name: 'proto-max-bulk-len',
  topic: 'Clients',
  type: memorySize(MIB, GIB),
  defaultValue: 512 * MIB,
  summary: 'Largest argument, and largest string value.',
});

export const CLIENT_OUTPUT_BUFFER_LIMIT = defineSetting({
  name: 'client-output-buffer-limit',
  topic: 'Clients',
  type: outputLimits,
  defaultValue: {
    normal: { hardBytes: 0, softBytes: 0, softSeconds: 0 },
    replica: { hardBytes: 256 * MIB, softBytes: 64 * MIB, softSeconds: 60 },
    pubsub: { hardBytes: 32 * MIB, softBytes: 8 * MIB, softSeconds: 60 },
  },
  summary:
    'Unsent output at which a client is dropped: at once at the hard size, or after the seconds above the soft one. 0 is no limit.',
});

export const TLS_PORT = defineSetting({
  name: 'tls-port',
  topic: 'TLS',
  type: portNumber,
  defaultValue: 0,
  summary: 'TCP port for clients that speak TLS. 0 is none.',
});

export const RDBCOMPRESSION = defineSetting({
  name: 'rdbcompression',
  topic: 'Persistence',
  type: yesNoWithSynonyms({ lzf: true, lz4: true, zstd: true }),
  defaultValue: true,
  summary: 'Compresses long strings in snapshots, with LZF. `lzf`, `lz4` and `zstd` mean `yes`.',
});

export const CLUSTER_ENABLED = defineSetting({
  name: 'cluster-enabled',
  topic: 'Cluster',
  type: yesNo,
  defaultValue: false,
  summary: 'Runs the node as part of a cluster.',
  immutable: true,
});
