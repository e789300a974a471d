/** The name and the library that a client declares. */
import type { Args } from './args.ts';
import { ReplyError } from './errors.ts';

/** CLIENT LIST joins three labels of every client into one string, and log entries copy them. */
const MAX_LABEL_BYTES = 4096;

/** Returns argument `index` as a label for CLIENT LIST, whose format allows no spaces or control characters. */
export function parseLabel(args: Args, index: number, description = 'Client names'): string {
  if (args.getSize(index) > MAX_LABEL_BYTES) {
    throw new ReplyError(`ERR ${description} cannot be longer than ${MAX_LABEL_BYTES} bytes.`);
  }
  const label = args.getText(index);
  if (/[^!-~]/.test(label))
    throw new ReplyError(`ERR ${description} cannot contain spaces, newlines or special characters.`);
  return label;
}
