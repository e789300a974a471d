/** Resolves a command's seed addresses and credentials from its flags, cluster.yml and the environment. */
import { readFileSync } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { formatHostPort } from '../../node/protocol/addresses.ts';
import { type ClusterAccess, parseAddress } from '../admin/access.ts';
import { readClusterFile } from '../launcher/cluster-file.ts';
import { loadAuthOptions } from '../launcher/credentials.ts';
import { countNodes, getConnectHost } from '../launcher/plan.ts';
import { readValueFile } from '../system/text-file.ts';
import { UserError } from '../terminal/user-error.ts';
import type { AccessFlags } from './access-options.ts';

/**
 * Reads a certificate, its key and a CA certificate from `paths`, in that order. Returns undefined if all are
 * undefined.
 */
export function readTlsFiles(paths: (string | undefined)[], flagPrefix: string): SecureContextOptions | undefined {
  if (paths.every((path) => path === undefined)) return undefined;
  try {
    const [cert, key, ca] = paths.map((path) => (path === undefined ? undefined : readFileSync(path)));
    createSecureContext({ cert, key, ca });
    return { cert, key, ca };
  } catch (error) {
    throw new UserError(`The files of --${flagPrefix}-*-file cannot be used: ${(error as Error).message}`);
  }
}

function readPassword(path: string): string {
  try {
    return readValueFile(path);
  } catch (error) {
    throw new UserError(`--password-file ${(error as Error).message}`);
  }
}

function readLocalAccess(file: string | undefined): ClusterAccess {
  const { plan } = readClusterFile(file);
  const seeds = Array.from({ length: countNodes(plan) }, (_, index) =>
    formatHostPort(getConnectHost(plan), plan.basePort + index),
  );
  return { seeds, authOptions: loadAuthOptions(plan) };
}

/**
 * Flags take precedence over the cluster file, and the file over the environment, which may be meant for another
 * cluster. With --seed the file is read only if --file names it, so that the local password is not sent to another
 * cluster.
 */
export function resolveAccess(flags: AccessFlags): ClusterAccess {
  const { seed, file, user, 'password-file': passwordFile } = flags;
  const { SLOTKEEP_USER, SLOTKEEP_PASSWORD } = process.env;
  if (seed !== undefined) parseAddress(seed);
  const localAccess = seed === undefined || file !== undefined ? readLocalAccess(file) : undefined;
  const isFromFile = localAccess !== undefined && user === undefined;
  const tls = readTlsFiles([flags['tls-cert-file'], flags['tls-key-file'], flags['tls-ca-cert-file']], 'tls');
  const password = isFromFile ? localAccess.authOptions.password : SLOTKEEP_PASSWORD;
  return {
    seeds: seed === undefined && localAccess ? localAccess.seeds : [String(seed)],
    authOptions: {
      username: isFromFile ? undefined : (user ?? SLOTKEEP_USER),
      password: passwordFile === undefined ? password : readPassword(passwordFile),
      tls: tls ?? localAccess?.authOptions.tls ?? (flags.tls ? {} : undefined),
    },
  };
}
