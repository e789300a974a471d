/** Reduces a server's COMMAND reply to what routing needs. */
import type { KeySpec } from '../../node/protocol/key-specs.ts';
import type { Reply } from '../../node/protocol/reply-parser.ts';
import { parseFields } from './codec.ts';

type CommandReply = [string, number, string[], number, number, number, string[], string[]?, Reply[]?, CommandReply[]?];

export type CommandSummary = [
  name: string,
  arity: number,
  flags: string[],
  tips: string[],
  keySpecs: KeySpec[],
  subcommands: CommandSummary[],
];

function parseKeySpec(description: Reply): KeySpec {
  const { begin_search, find_keys } = parseFields(description);
  const [begin, find] = [begin_search, find_keys].map((section) => parseFields(parseFields(section ?? []).spec ?? []));
  const {
    index,
    startfrom,
    lastkey,
    keynumidx,
    keystep: step,
    limit,
  } = { ...begin, ...find } as Record<string, number>;
  if (index !== undefined && keynumidx !== undefined) return { flags: [], step, countIndex: index + keynumidx };
  if (lastkey === undefined) return { flags: [], unknown: true };
  if (index !== undefined) return { flags: [], step, first: index, last: lastkey < 0 ? lastkey : index + lastkey };
  const take = lastkey === 0 ? 'one' : limit === 2 ? 'half' : 'rest';
  return { flags: [], step, keyword: String(begin.keyword).toUpperCase(), from: Math.max(startfrom, 1), take };
}

export function summarizeCommands(reply: Reply): CommandSummary[] {
  return (reply as CommandReply[]).map(([name, arity, flags, , , , , tips = [], specs = [], subcommands = []]) => [
    name.toLowerCase(),
    arity,
    flags.filter((flag) => /^(readonly|blocking|admin)$/.test(flag)),
    tips.filter((tip) => tip.includes('_policy:')),
    specs.map(parseKeySpec),
    summarizeCommands(subcommands as Reply),
  ]);
}
