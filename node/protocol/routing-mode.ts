/**
 * `HELLO protover ROUTING`, by which the router and the SDK tell a node or a router that they act on error replies.
 *
 * A script can return any error, even after it has written. On such a connection that error has a prefix, so that it
 * is never taken for a redirect or for another rejection of a command that did not run.
 */
import { Byte } from './reply-parser.ts';
import type { RespWriter } from './resp-writer.ts';

export const ROUTING_OPTION = 'ROUTING';
export const SCRIPT_ERROR_PREFIX = 'SCRIPTERROR ';

/** Adds the prefix to the last reply of `writer`, which begins at offset `start`, if that is an error. */
export function markScriptError(writer: RespWriter, start: number): void {
  if (writer.buf.bytes[start] !== Byte.Error) return;
  const message = writer.buf.getText(start + 1, writer.size - start - 3);
  writer.size = start;
  writer.error(SCRIPT_ERROR_PREFIX + message);
}
