/** Reads the command line of a node, `[file.conf] [--name value ...]`, by the rules of redis-server. */

import { ConfigError, type Directive } from '../../execution/settings/directive.ts';
import { parseLine } from '../../execution/settings/syntax.ts';
import { encodeText } from '../../execution/settings/value-types.ts';

export const COMMAND_LINE = 'Command line';

interface Flag extends Directive {
  readonly args: string[];
}

/** Parses `--name`, `--name=value`, or a complete directive in one argument, as in Compose files: "--port 6380". */
function parseFlag(arg: string): Flag {
  const body = arg.replace(/^--/, '');
  const assignment = /^([\w-]+)=(.*)$/s.exec(body);
  if (assignment) return { name: assignment[1].toLowerCase(), args: [assignment[2]], location: COMMAND_LINE };
  const line = body.startsWith('-') ? undefined : parseLine(encodeText(body), COMMAND_LINE);
  if (line) return { ...line, args: [...line.args] };
  throw new ConfigError(
    'syntax',
    COMMAND_LINE,
    `"${arg}" is not a flag. Write: slotkeep server [file.conf] [--name value ...]`,
  );
}

export function parseCommandLine(argv: readonly string[]): { file: string | undefined; flags: Directive[] } {
  const file = argv.length > 0 && !argv[0].startsWith('-') ? argv[0] : undefined;
  const flags: Flag[] = [];
  for (const arg of argv.slice(file === undefined ? 0 : 1)) {
    const currentFlag = flags.at(-1);
    // A first value may start with dashes, as a password can.
    // A bare --save is the shell's expansion of `--save $UNSET`.
    const needsValue = currentFlag?.args.length === 0 && currentFlag.name !== 'save';
    if (currentFlag && (needsValue || !arg.startsWith('--'))) currentFlag.args.push(arg);
    else flags.push(parseFlag(arg));
  }
  return { file, flags };
}
