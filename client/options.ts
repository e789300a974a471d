/** The options of `createClient` and `client.with`, and their validation. */

import type { ConnectionOptions as TlsOptions } from 'node:tls';
import { MAX_TIMER_MS } from '../node/protocol/timers.ts';
import type { Endpoint } from '../router/core/index.ts';
import { createArgumentError } from './errors.ts';

/** Options for sending commands and decoding replies. `client.with` overrides them for some commands. */
export interface CallOptions {
  /** Keys and values in replies are Buffers. */
  buffers?: boolean;
  /** Integers that can need 64 bits are bigints. */
  bigints?: boolean;
  /** In a cluster, replicas serve the reads. They may return stale data. */
  readFromReplicas?: boolean;
  /** The timeout for a reply. 0 means no limit. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface ClientOptions extends Pick<CallOptions, 'readFromReplicas' | 'timeoutMs'> {
  /** `redis://`, `rediss://` or `unix://`. With several seeds, one reachable seed is enough. */
  url?: string | readonly string[];
  username?: string;
  password?: string;
  database?: number;
  /** Shown by CLIENT LIST. */
  name?: string;
  /** Enables TLS, as `rediss://` does, with these options of `tls.connect`. */
  tls?: TlsOptions;
  /** The RESP version. Typed methods return the same results in both. */
  protocol?: 2 | 3;
  connectTimeoutMs?: number;
  /** How long a command waits for a server that is down or unresponsive. */
  maxPauseMs?: number;
  maxQueuedCommands?: number;
  maxQueuedBytes?: number;
  /** A longer argument is rejected. Keep it equal to the server's `proto-max-bulk-len`. */
  maxArgumentBytes?: number;
}

export interface Settings extends ClientOptions {
  seeds: Endpoint[];
  maxQueuedCommands: number;
  maxQueuedBytes: number;
  maxArgumentBytes: number;
}

const DEFAULT_LIMITS = { maxQueuedCommands: 100_000, maxQueuedBytes: 256 * 2 ** 20, maxArgumentBytes: 512 * 2 ** 20 };

/** Returns a description of the expected value if `value` is invalid, and otherwise undefined. */
export type Validator = (value: unknown) => string | undefined;

const DEFAULT_URL = 'redis://127.0.0.1:6379';
const DEFAULT_PORT = 6379;
const URL_FORMS = 'Expected redis://[user:password@]host[:port][/database], rediss://... or unix:///path.';

const createTypeValidator =
  (type: string): Validator =>
  (value) =>
    typeof value === type ? undefined : `of type ${type}`;

export function createIntegerValidator(min: number, max = Number.MAX_SAFE_INTEGER): Validator {
  return (value) =>
    Number.isInteger(value) && Number(value) >= min && Number(value) <= max
      ? undefined
      : `an integer from ${min} to ${max}`;
}

export const CALL_VALIDATORS: Record<keyof CallOptions, Validator> = {
  buffers: createTypeValidator('boolean'),
  bigints: createTypeValidator('boolean'),
  readFromReplicas: createTypeValidator('boolean'),
  timeoutMs: createIntegerValidator(0, MAX_TIMER_MS),
  signal: (value) => (value instanceof AbortSignal ? undefined : 'an AbortSignal'),
};

const CLIENT_VALIDATORS: Record<keyof ClientOptions, Validator> = {
  url: (value) => (typeof [value].flat()[0] === 'string' ? undefined : 'a string or a list of strings'),
  username: createTypeValidator('string'),
  password: createTypeValidator('string'),
  database: createIntegerValidator(0),
  name: createTypeValidator('string'),
  tls: createTypeValidator('object'),
  protocol: createIntegerValidator(2, 3),
  connectTimeoutMs: createIntegerValidator(1, 3_600_000),
  maxPauseMs: createIntegerValidator(1),
  maxQueuedCommands: createIntegerValidator(1),
  maxQueuedBytes: createIntegerValidator(1, 2 ** 30),
  maxArgumentBytes: createIntegerValidator(1, 2 ** 30),
  readFromReplicas: CALL_VALIDATORS.readFromReplicas,
  timeoutMs: CALL_VALIDATORS.timeoutMs,
};

/** Rejects unknown options, since ignoring a misspelled one could, for example, leave a key without its expiry. */
export function requireKnownOptions(input: object, knownOptions: object): void {
  if (typeof input !== 'object' || input === null) throw createArgumentError('The options must be an object.');
  for (const name in input) {
    if (Object.hasOwn(knownOptions, name)) continue;
    throw createArgumentError(
      `Unknown option ${JSON.stringify(name)}. The options are: ${Object.keys(knownOptions).join(', ')}.`,
    );
  }
}

/** Validates `input`, and returns it without its undefined options, so that those override no default. */
export function validateOptions<T extends object>(input: T, validators: Record<keyof T, Validator>): T {
  requireKnownOptions(input, validators);
  const definedOptions = Object.entries(input).filter(([, value]) => value !== undefined);
  for (const [name, value] of definedOptions) {
    const expected = validators[name as keyof T](value);
    if (expected) throw createArgumentError(`The option ${name} must be ${expected}.`);
  }
  return Object.fromEntries(definedOptions) as T;
}

/** No error message quotes the URL, which may contain a password. */
function parseUrl(text: string): { endpoint: Endpoint; options: ClientOptions } {
  const url = URL.parse(text);
  if (url === null || !['redis:', 'rediss:', 'unix:'].includes(url.protocol)) {
    throw createArgumentError(`The URL is malformed or has an unsupported scheme. ${URL_FORMS}`);
  }
  const isUnix = url.protocol === 'unix:';
  if (isUnix ? url.host || !url.pathname : !url.hostname)
    throw createArgumentError(`The URL has no host or socket path. ${URL_FORMS}`);
  if (url.hash || [...url.searchParams.keys()].some((name) => name !== 'db')) {
    throw createArgumentError(
      'The only query parameter that a URL may have is ?db=. In a password, write ? as %3F and # as %23.',
    );
  }
  const database = url.searchParams.get('db') ?? (isUnix ? '' : url.pathname.slice(1));
  if (!/^\d{0,9}$/.test(database)) throw createArgumentError(`The URL's database is not an integer. ${URL_FORMS}`);
  const options: ClientOptions = {};
  if (url.username) options.username = decodeUrlPart(url.username);
  if (url.password) options.password = decodeUrlPart(url.password);
  if (database) options.database = Number(database);
  if (url.protocol === 'rediss:') options.tls = {};
  const endpoint = isUnix
    ? { path: decodeUrlPart(url.pathname) }
    : { host: url.hostname.replace(/^\[(.*)\]$/, '$1'), port: Number(url.port || DEFAULT_PORT) };
  return { endpoint, options };
}

function decodeUrlPart(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw createArgumentError('The URL has an invalid percent-encoding. Write a literal % as %25.');
  }
}

export function resolveSettings(input: ClientOptions): Settings {
  const options = validateOptions(input, CLIENT_VALIDATORS);
  const urls = [options.url ?? DEFAULT_URL].flat().map(parseUrl);
  if (new Set(urls.map((url) => JSON.stringify(url.options))).size > 1) {
    throw createArgumentError('All URLs must have the same scheme, user, password and database.');
  }
  const settings = { ...DEFAULT_LIMITS, ...urls[0].options, ...options };
  // Without a password no AUTH is sent, and the commands would run as the default user.
  if (settings.username !== undefined) settings.password ??= '';
  return { protocol: 3, ...settings, seeds: urls.map(({ endpoint }) => endpoint) };
}
