/** A command's arguments as the command logs and MONITOR show them: redacted and truncated. */

import type { Command } from '../execution/command.ts';
import { redactArgs } from '../execution/redaction.ts';
import type { Args } from '../protocol/args.ts';

export interface ArgLimits {
  readonly maxArgs: number;
  readonly maxArgBytes: number;
  readonly maxTotalBytes: number;
}

/** Returns the redacted and truncated arguments, as byte strings. */
export function truncateArgs(
  command: Command,
  originalArgs: Args,
  { maxArgs, maxArgBytes, maxTotalBytes }: ArgLimits,
): string[] {
  const args = redactArgs(command, originalArgs);
  const count = args.count > maxArgs ? maxArgs - 1 : args.count;
  const shownArgs: string[] = [];
  let remainingBytes = maxTotalBytes;
  for (let i = 0; i < count; i++) {
    const size = Math.min(args.getSize(i), maxArgBytes, remainingBytes);
    const omittedBytes = args.getSize(i) - size;
    shownArgs.push(
      args.buf.getText(args.getStart(i), size) + (omittedBytes > 0 ? `... (${omittedBytes} more bytes)` : ''),
    );
    remainingBytes -= size;
  }
  if (count < args.count) shownArgs.push(`... (${args.count - count} more arguments)`);
  return shownArgs;
}
