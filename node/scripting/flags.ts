/** The flags that a script declares in a shebang line such as `#!lua flags=no-writes`. */
import { ReplyError } from '../protocol/errors.ts';
import { splitArgs } from '../protocol/split-args.ts';

export const enum ScriptFlag {
  NoWrites = 1,
  AllowOom = 2,
  AllowStale = 4,
  NoCluster = 8,
  AllowCrossSlotKeys = 16,
  /** A script without a shebang line. Each of its commands is checked when it is called. */
  Undeclared = 32,
  Combinations = 64,
}

export const UNDECLARED = ScriptFlag.Undeclared | ScriptFlag.AllowCrossSlotKeys;

export const FLAGS_BY_NAME = new Map([
  ['no-writes', ScriptFlag.NoWrites],
  ['allow-oom', ScriptFlag.AllowOom],
  ['allow-stale', ScriptFlag.AllowStale],
  ['no-cluster', ScriptFlag.NoCluster],
  ['allow-cross-slot-keys', ScriptFlag.AllowCrossSlotKeys],
]);

const MAX_FIRST_LINE_BYTES = 4096;

/** Splits a shebang line into the engine name and its options. Returns undefined if it is malformed. */
export function splitShebang(code: string): string[] | undefined {
  const end = code.indexOf('\n');
  const tokens = end < 0 || end > MAX_FIRST_LINE_BYTES ? undefined : splitArgs(code.slice(0, end));
  return tokens?.with(0, tokens[0].slice(2));
}

/** Keeps the line break, so that line numbers are unchanged. */
export function stripShebang(code: string): string {
  return code.startsWith('#!') ? code.slice(code.indexOf('\n')) : code;
}

export function parseScriptFlags(code: string): number {
  if (!code.startsWith('#!')) return UNDECLARED;
  const [engine, ...options] = splitShebang(code) ?? [];
  if (engine === undefined) throw new ReplyError('ERR Invalid script shebang');
  if (engine.toLowerCase() !== 'lua') throw new ReplyError(`ERR Could not find scripting engine '${engine}'`);
  let flags = 0;
  for (const option of options) {
    if (!option.startsWith('flags=')) throw new ReplyError(`ERR Unknown lua shebang option: ${option}`);
    for (const name of option === 'flags=' ? [] : option.slice('flags='.length).split(',')) {
      const flag = FLAGS_BY_NAME.get(name);
      if (flag === undefined) throw new ReplyError(`ERR Unexpected flag in script shebang: ${name}`);
      flags |= flag;
    }
  }
  return flags;
}
