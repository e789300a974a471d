/** Redacts the secrets in a command's arguments, before they are shown or logged. */

import { type Args, ArgsBuilder } from '../protocol/args.ts';
import type { Command } from './command.ts';
import { SETTINGS_BY_NAME } from './settings/setting.ts';

export const REDACTED = '(redacted)';

type IsSecret = (args: Args, index: number) => boolean;

const isAtOrAfter =
  (first: number): IsSecret =>
  (_args, index) =>
    index >= first;

/** Deliberately broad: a malformed command contains its password too. */
const followsKeyword = (args: Args, index: number, keyword: string, count: number) =>
  args.is(index - 1, keyword) || (count === 2 && index > 1 && args.is(index - 2, keyword));

const SECRETS = new Map<string, IsSecret>([
  ['auth', isAtOrAfter(1)],
  ['hello', (args, index) => followsKeyword(args, index, 'AUTH', 2)],
  ['migrate', (args, index) => followsKeyword(args, index, 'AUTH', 1) || followsKeyword(args, index, 'AUTH2', 2)],
  ['acl|setuser', isAtOrAfter(2)],
  ['acl|getuser', isAtOrAfter(2)],
  ['acl|deluser', isAtOrAfter(2)],
  ['acl|dryrun', isAtOrAfter(4)],
  [
    'config|set',
    // The value of a misspelled name may also be a password.
    (args, index) => {
      const setting = SETTINGS_BY_NAME.get(args.getExcerpt(index - 1).toLowerCase());
      return index > 2 && index % 2 === 1 && (setting === undefined || setting.secret === true);
    },
  ],
]);

/** Returns `args` with each secret replaced. For a command that has no secrets, returns `args` itself. */
export function redactArgs(command: Command, args: Args): Args {
  const isSecret = SECRETS.get(command.name);
  if (isSecret === undefined) return args;
  const redactedArgs = new ArgsBuilder();
  for (let index = 0; index < args.count; index++) {
    if (index > 0 && isSecret(args, index)) redactedArgs.addText(REDACTED);
    else redactedArgs.add(args.buf, args.getStart(index), args.getSize(index));
  }
  return redactedArgs.args;
}
