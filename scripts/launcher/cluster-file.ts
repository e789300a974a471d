/** Reads and validates cluster.yml. A validation error is one line with the file, the line number and the fix. */
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { StartError } from '../../node/platform/start-error.ts';
import { BUS_PORT_OFFSET, MAX_PORT } from '../../node/protocol/addresses.ts';
import { SETTINGS_BY_NAME } from '../../node/server/config/catalog.ts';
import { ConfigError, loadConfig } from '../../node/server/config/load.ts';
import { DEFAULT_PORT } from '../../router/defaults.ts';
import { readTextFile, readValueFile } from '../system/text-file.ts';
import type { UserError } from '../terminal/user-error.ts';
import { loadAuthOptions } from './credentials.ts';
import { type ClusterPlan, countNodes, DEFAULT_FILE } from './plan.ts';
import { YamlSource } from './yaml-source.ts';

const MAX_NODES = 100;
const MAX_NODE_PORT = MAX_PORT - BUS_PORT_OFFSET;

/** Settings that differ between nodes or that the launcher depends on, each with the advice for its error message. */
const RESERVED_SETTINGS = new Map([
  ['port', 'Use base-port, outside settings.'],
  ['dir', 'Use data-dir, outside settings.'],
  ['daemonize', 'Use slotkeep up --detach.'],
  ['include', 'Write its settings here.'],
  ['cluster-enabled', 'Remove it.'],
  ['cluster-port', 'Remove it.'],
  ['cluster-announce-port', 'Remove it.'],
  ['cluster-announce-bus-port', 'Remove it.'],
  ['tls-port', 'Use tls and base-port, outside settings.'],
  ['tls-cluster', 'Use tls, outside settings.'],
  ['tls-replication', 'Use tls, outside settings.'],
  ['cluster-announce-tls-port', 'Remove it.'],
]);

function createIntegerSchema(min: number, max: number) {
  const error = `must be an integer from ${min} to ${max}`;
  return z
    .string({ error })
    .refine((text) => /^\d+$/.test(text) && Number(text) >= min && Number(text) <= max, { error })
    .transform(Number);
}

/**
 * A literal value, or an environment variable or file to read it from, so that cluster.yml need not contain secrets.
 */
const createValueSchema = (error: string) =>
  z.union([z.string(), z.strictObject({ env: z.string() }), z.strictObject({ file: z.string() })], { error });
const settingValue = createValueSchema('must be one line, as in redis.conf, with spaces between several values');
const settingLines = z.preprocess(
  (value) => value || {},
  z.record(z.string(), settingValue, { error: 'must be indented "name: value" lines' }),
);
type Value = z.infer<typeof settingValue>;
const SHAPE = {
  shards: createIntegerSchema(1, MAX_NODES).default(3),
  replicas: createIntegerSchema(0, MAX_NODES - 1).default(1),
  'base-port': createIntegerSchema(1, MAX_NODE_PORT).default(7001),
  'router-port': z
    .union([z.literal('off'), createIntegerSchema(1, MAX_PORT)], { error: 'must be a port, or off' })
    .default(DEFAULT_PORT),
  'data-dir': z.string({ error: 'must be a path' }).min(1, { error: 'must be a path' }).default('.slotkeep'),
  password: createValueSchema('must be text, { env: NAME } or { file: PATH }').optional(),
  tls: settingLines.optional(),
  settings: settingLines,
};
const SCHEMA = z.strictObject(SHAPE, { error: 'must be "name: value" lines, such as "shards: 3"' });

function describeIssue(source: YamlSource, issue: z.core.$ZodIssue): UserError {
  if (issue.code !== 'unrecognized_keys') {
    return source.createError(issue.path, `${String(issue.path.at(-1) ?? 'the file')} ${issue.message}.`);
  }
  const [key] = issue.keys;
  const knownKeys = Object.keys(SHAPE).join(', ');
  return source.createError(
    [key],
    `"${key}" is not one of ${knownKeys}. A node's setting goes indented under settings.`,
  );
}

/** A node setting, with its key path in cluster.yml. */
interface FileSetting {
  path: string[];
  name: string;
  text: string;
}

function resolveValue(source: YamlSource, path: string[], value: Value): string {
  if (typeof value === 'string') return value;
  let text: string | undefined;
  try {
    text = 'env' in value ? process.env[value.env] : readValueFile(resolve(dirname(source.file), value.file));
  } catch (error) {
    throw source.createError(path, (error as Error).message);
  }
  if (text) return text;
  // An empty password would silently disable authentication.
  const origin = 'env' in value ? `the environment variable ${value.env}` : value.file;
  throw source.createError(path, `${path.at(-1)} is read from ${origin}, which is empty or unset. Give it a value.`);
}

function listFileSettings(source: YamlSource, { password, tls = {}, settings }: z.infer<typeof SCHEMA>): FileSetting[] {
  const toFileSetting = (path: string[], name: string, value: Value): FileSetting => {
    const text = resolveValue(source, path, value);
    const isSecret = SETTINGS_BY_NAME.get(name)?.secret;
    if (text === '' && (isSecret || source.isValueMissing(path))) {
      const alternative = isSecret ? 'remove it' : 'write "" for an empty one';
      throw source.createError(
        path,
        `${path.at(-1)} is empty. Give it a value, in quotes if it starts with #, or ${alternative}.`,
      );
    }
    const isPath = /^tls-.*-(file|dir)$/.test(name) && text !== '';
    return { path, name, text: isPath ? resolve(dirname(source.file), text) : text };
  };
  return [
    ...(password === undefined ? [] : [toFileSetting(['password'], 'requirepass', password)]),
    ...Object.entries(tls).map(([key, value]) => toFileSetting(['tls', key], `tls-${key.toLowerCase()}`, value)),
    ...Object.entries(settings).map(([key, value]) => toFileSetting(['settings', key], key.toLowerCase(), value)),
  ];
}

/** Adds the settings that nodes need to connect to each other when a password or TLS is required. */
function addPeerSettings(settings: Record<string, string>, hasTls: boolean): Record<string, string> {
  return {
    ...(settings.requirepass && { primaryauth: settings.requirepass }),
    ...(hasTls && { 'tls-cluster': 'yes', 'tls-replication': 'yes' }),
    ...settings,
  };
}

/**
 * Validates a setting with the node's own parser, so that an error is reported once, with its line number. Returns the
 * parser's warnings.
 */
function checkSetting(source: YamlSource, { path, name, text }: FileSetting): string[] {
  const createError = (problem: string) => source.createError(path, problem);
  const fix = RESERVED_SETTINGS.get(name);
  if (fix) throw createError(`${name} is set by the launcher. ${fix}`);
  try {
    return loadConfig([`--${name}=${text}`]).notices;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw createError(error.problem);
  }
}

/** If `file` is undefined, reads ./cluster.yml, or returns the defaults if that does not exist. */
function parseClusterFile(file: string | undefined) {
  const path = file ?? DEFAULT_FILE;
  const source = new YamlSource(path, file === undefined && !existsSync(path) ? '' : readTextFile(path));
  const { data, error } = SCHEMA.safeParse(source.data);
  if (error) throw describeIssue(source, error.issues[0]);
  return { source, data, dataDir: resolve(dirname(path), data['data-dir']) };
}

/** Returns the data directory without reading the secrets or certificates that the file refers to. */
export function readDataDir(file?: string): string {
  return parseClusterFile(file).dataDir;
}

export function readClusterFile(file?: string): { plan: ClusterPlan; notices: string[] } {
  const { source, data, dataDir } = parseClusterFile(file);
  const { shards, replicas, 'base-port': basePort } = data;
  const fileSettings = listFileSettings(source, data);
  const settings = addPeerSettings(
    Object.fromEntries(fileSettings.map(({ name, text }) => [name, text])),
    data.tls !== undefined,
  );
  const routerPort = data['router-port'] === 'off' ? undefined : data['router-port'];
  const plan = { file: source.file, shards, replicas, basePort, routerPort, settings, dataDir };
  const count = countNodes(plan);
  if (count > MAX_NODES) {
    throw source.createError(
      ['shards'],
      `the cluster would have ${count} nodes, and the maximum is ${MAX_NODES}. Lower shards or replicas.`,
    );
  }
  if (basePort + count - 1 > MAX_NODE_PORT) {
    throw source.createError(
      ['base-port'],
      `the bus ports would exceed 65535. Use ${MAX_NODE_PORT - count + 1} or less.`,
    );
  }
  if (
    routerPort !== undefined &&
    [routerPort, routerPort - BUS_PORT_OFFSET].some((port) => port >= basePort && port < basePort + count)
  ) {
    throw source.createError(['router-port'], `a node uses port ${routerPort}. Set another router-port, or off.`);
  }
  const notices = fileSettings.flatMap((setting) => checkSetting(source, setting));
  try {
    loadAuthOptions(plan);
  } catch (error) {
    throw error instanceof StartError ? source.createError(['tls'], error.message) : error;
  }
  return { plan, notices };
}
