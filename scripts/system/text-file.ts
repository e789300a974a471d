/** Reads the text files that users write. */
import { readFileSync } from 'node:fs';
import { describeSystemError } from '../../node/platform/system-error.ts';
import { UserError } from '../terminal/user-error.ts';

/** Reads a UTF-8 file, strips its byte order mark and converts every line ending to LF. */
export function readTextFile(file: string): string {
  try {
    // YAML treats a lone CR as a line break, but the yaml library does not: a leading comment would span the whole
    // file.
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).replace(/\r\n?/g, '\n');
  } catch (error) {
    if (error instanceof TypeError) throw new UserError(`${file}: this is not UTF-8 text. Save it as UTF-8.`);
    throw new UserError(`${file}: ${describeSystemError(error)}. Name a readable file.`);
  }
}

/** Reads a file that holds one value, such as a password, and strips one trailing newline. */
export function readValueFile(file: string): string {
  return readTextFile(file).replace(/\n$/, '');
}
