/** Finds the programs of Valkey and Redis, for the benchmark and the interop tests. */
import { existsSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { UserError } from '../terminal/user-error.ts';
import { PROJECT_DIR } from './paths.ts';

export type ReferenceServer = 'valkey' | 'redis';
export type ReferenceProgram =
  `${ReferenceServer}-${'server' | 'cli' | 'benchmark' | 'check-rdb' | 'check-aof' | 'sentinel'}`;

const REFERENCE_VERSIONS: Record<ReferenceServer, string> = { valkey: '9.1.0', redis: '8.8.0' };

/** Searches the directory in VALKEY_BIN or REDIS_BIN if that is set, and otherwise .peers/ and then the PATH. */
export function findReferenceProgram(program: ReferenceProgram): string {
  const server = program.startsWith('valkey') ? 'valkey' : 'redis';
  const variable = `${server.toUpperCase()}_BIN`;
  const configuredDirectory = process.env[variable];
  const prefix = join(PROJECT_DIR, '.peers', server);
  const directories = configuredDirectory
    ? [configuredDirectory]
    : [join(prefix, 'bin'), ...(process.env.PATH?.split(delimiter) ?? [])];
  const programPath = directories.map((directory) => resolve(directory, program)).find((path) => existsSync(path));
  if (programPath) return programPath;
  if (configuredDirectory)
    throw new UserError(
      `${program} is not in ${configuredDirectory}. Set ${variable} to the directory that contains it.`,
    );
  throw new UserError(
    `${program} was not found. Set ${variable} to the directory that contains it, or install it with: ` +
      `micromamba create -y -p ${prefix} -c conda-forge ${server}-server=${REFERENCE_VERSIONS[server]}`,
  );
}

/** Debian installs twemproxy in /usr/sbin, which is not on every user's PATH. */
export function findTwemproxy(): string {
  const directories = [...(process.env.PATH?.split(delimiter) ?? []), '/usr/sbin'];
  const programPath = directories.map((directory) => resolve(directory, 'nutcracker')).find((path) => existsSync(path));
  if (programPath) return programPath;
  throw new UserError('twemproxy was not found. Install it with: apt-get install nutcracker');
}
