/** The node's log: readable on a terminal, and JSON lines anywhere else. */
import { resolve } from 'node:path';
import pino, { type Logger } from 'pino';
import type { Config } from '../execution/settings/config.ts';
import type { Disk } from '../platform/disk.ts';
import type { LogDestination, Platform } from '../platform/platform.ts';
import { StartError } from '../platform/start-error.ts';
import { describeSystemError } from '../platform/system-error.ts';
import { LOGFILE, LOGLEVEL } from './settings.ts';

const LEVELS = { debug: 'trace', verbose: 'debug', notice: 'info', warning: 'warn', nothing: 'silent' } as const;

export async function createLogger(config: Config, { clock, disk, host }: Platform): Promise<Logger> {
  const file = config.get(LOGFILE).value;
  const destination =
    file === '' ? await host.openStandardOutput() : createFileDestination(disk, file, host.workingDirectory);
  const timestamp = () => `,"time":"${new Date(clock.readWallMs()).toISOString()}"`;
  const logger = pino({ base: { pid: host.processId }, timestamp }, destination);
  config.get(LOGLEVEL).watch((level) => {
    logger.level = LEVELS[level];
  });
  return logger;
}

/** Opens the file for each line, so that log rotation needs no signal: after a rename, the next line creates a new file. */
function createFileDestination(disk: Disk, file: string, directory: string): LogDestination {
  const path = resolve(directory, file);
  try {
    disk.appendFileSync(path, '');
  } catch (error) {
    throw new StartError(`Cannot write the log to ${file}: ${describeSystemError(error)}. Change --logfile.`);
  }
  return {
    write(line) {
      try {
        disk.appendFileSync(path, line);
      } catch {
        // A full disk loses the line, and must not stop the node.
      }
    },
  };
}
