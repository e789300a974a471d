/** A Lua script that is sent once and then run by its SHA-1. */
import { createHash } from 'node:crypto';
import type { Reply } from '../node/protocol/reply-parser.ts';
import { type Key, prefixWithCount, toArray, type Value } from './commands/define.ts';
import type { RawReply } from './commands/replies.ts';

export interface Script<Result = RawReply> {
  readonly source: string;
  readonly sha: string;
  readonly readOnly: boolean;
  readonly read: (reply: Reply) => Result;
}

export interface ScriptOptions<Result> {
  /** True if the script does not write, so that a replica may run it, and it is retried after a lost connection. */
  readOnly?: boolean;
  /** Converts the reply to the result. Without it, the reply is cast to `Result` unchecked. */
  read?: (reply: RawReply<Buffer>) => Result;
}

export function defineScript<Result = RawReply>(source: string, options: ScriptOptions<Result> = {}): Script<Result> {
  const { readOnly = false, read = (reply) => reply as Result } = options;
  const sha = createHash('sha1').update(source).digest('hex');
  return { source, sha, readOnly, read: (reply) => read(reply as RawReply<Buffer>) };
}

export function buildScriptArgs(
  script: Script<unknown>,
  isCached: boolean,
  keys: readonly Key[] = [],
  args: readonly Value[] = [],
): Value[] {
  const name = `${isCached ? 'EVALSHA' : 'EVAL'}${script.readOnly ? '_RO' : ''}`;
  return [name, isCached ? script.sha : script.source, ...prefixWithCount(keys), ...toArray(args)];
}
