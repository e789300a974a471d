/** Errors for a data file that cannot be loaded. Each message is one line that names the file and the cause. */
import { resolve } from 'node:path';

export class FileError extends Error {}

/** One file cannot be loaded. `detail` starts with the offset in the file, if there is one. */
export class LoadError extends FileError {
  readonly path: string;
  readonly detail: string;

  constructor(path: string, detail: string) {
    super(formatMessage(resolve(path), detail));
    this.path = path;
    this.detail = detail;
  }
}

/** Returns the message of `error`, with its path resolved against `dataDirectory`, not the directory of the process. */
export function describeFileError(error: Error, dataDirectory: string): string {
  return error instanceof LoadError ? formatMessage(resolve(dataDirectory, error.path), error.detail) : error.message;
}

/** The file differs from what was written, so another copy can replace it. Not used for unsupported content. */
export class CorruptFileError extends LoadError {
  /** For a file of commands: the size of its prefix that can be loaded. */
  readonly intactBytes: number;

  constructor(path: string, detail: string, intactBytes = 0) {
    super(path, detail);
    this.intactBytes = intactBytes;
  }
}

export const REPAIR_FLAG = 'repair-with-data-loss';

/** The result is quoted for a shell. */
export function formatCheckCommand(dataDirectory: string): string {
  const isPlain = /^[\w./-]+$/.test(dataDirectory);
  return `slotkeep check ${isPlain ? dataDirectory : `'${dataDirectory.replaceAll("'", "'\\''")}'`}`;
}

function formatMessage(path: string, detail: string): string {
  return `Cannot load ${path}: ${detail}`;
}
