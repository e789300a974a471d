/** Messages for errors from system calls. */
import { getSystemErrorMap } from 'node:util';

/** Returns a text such as "no such file or directory", without the call and the path that Node adds. */
export function describeSystemError(error: unknown): string {
  const { errno, message } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? message;
}
