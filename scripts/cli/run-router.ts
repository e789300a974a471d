/** Runs a router configured by its flags until SIGINT or SIGTERM. */
import { formatHostPort, MAX_PORT } from '../../node/protocol/addresses.ts';
import { RouterError } from '../../router/core/index.ts';
import { RouterProxy } from '../../router/proxy/proxy.ts';
import { parseAddress } from '../admin/access.ts';
import { limitRouterClients } from '../launcher/router-limits.ts';
import { ignoreSignal } from '../system/signals.ts';
import { UserError } from '../terminal/user-error.ts';
import { readTlsFiles } from './resolve-access.ts';
import type { RouterFlags } from './router-options.ts';

const SHUTDOWN_GRACE_MS = 5000;

function readIntegerFlag(
  flags: RouterFlags,
  name: 'port' | `max-${'pause-ms' | 'clients' | 'output-mb' | 'memory-mb'}`,
  max: number,
): number {
  const value = flags[name];
  if (Number.isInteger(value) && value >= 1 && value <= max) return value;
  throw new UserError(`--${name} must be an integer from 1 to ${max}.`);
}

function readTlsFlags(flags: RouterFlags, side: 'tls' | 'seed') {
  return readTlsFiles([flags[`${side}-cert-file`], flags[`${side}-key-file`], flags[`${side}-ca-cert-file`]], side);
}

function toUserError(error: NodeJS.ErrnoException, port: number): Error {
  if (error instanceof RouterError) {
    const fix = error.code === 'AUTH_FAILED' ? ' Check SLOTKEEP_PASSWORD and --user.' : '';
    return new UserError(`${error.message}${fix}`);
  }
  if (error.code === 'EADDRINUSE') return new UserError(`Port ${port} is in use. Stop its owner or pass --port.`);
  return error.syscall ? new UserError(`Cannot listen (${error.message}). Change --bind or --port.`) : error;
}

export async function runRouter(flags: RouterFlags): Promise<void> {
  ignoreSignal('SIGHUP');
  const port = readIntegerFlag(flags, 'port', MAX_PORT);
  const tls = readTlsFlags(flags, 'tls');
  const password = process.env.SLOTKEEP_PASSWORD || undefined;
  if (flags.user !== undefined && password === undefined) throw new UserError('--user needs SLOTKEEP_PASSWORD.');
  const proxy = await RouterProxy.start({
    backend: {
      seeds: flags.seed.flatMap((seeds) => seeds.split(',')).map(parseAddress),
      username: flags.user,
      password,
      tls: readTlsFlags(flags, 'seed') ?? (flags['seed-tls'] ? {} : undefined),
      maxPauseMs: readIntegerFlag(flags, 'max-pause-ms', 3_600_000),
    },
    port,
    bind: flags.bind.map((address) => (address === '*' ? '0.0.0.0' : address)),
    tls: tls && { ...tls, requestCert: tls.ca !== undefined },
    protectedMode: flags['protected-mode'],
    maxClients: limitRouterClients(readIntegerFlag(flags, 'max-clients', 1_000_000)),
    maxOutputMb: readIntegerFlag(flags, 'max-output-mb', 1024),
    maxMemoryMb: readIntegerFlag(flags, 'max-memory-mb', 1024 * 1024),
    log: console.error,
  }).catch((error) => Promise.reject(toUserError(error, port)));
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void proxy.drain(SHUTDOWN_GRACE_MS));
  console.log(`The router is listening on ${flags.bind.map((host) => formatHostPort(host, port)).join(', ')}.`);
}
