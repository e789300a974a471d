/**
 * The command rules of a selector, such as `+@read -keys +select|0`. The last matching rule decides.
 *
 * The rules are kept as written, for ACL LIST. Each command's permission is computed once and cached by command id.
 */

import type { Command } from '../execution/command.ts';
import type { CommandTable } from '../execution/command-table.ts';
import { ByteStringMap } from '../memory/strings.ts';
import type { Args } from '../protocol/args.ts';
import { isForeignName } from './foreign-commands.ts';
import { BAD_SYNTAX, RuleError } from './rule-error.ts';

const UNKNOWN_NAME = 'Unknown command or category name in ACL';
const NO_PERMISSIONS = new Uint8Array(0);

interface Rule {
  readonly allows: boolean;
  /** `@category`, `command`, `command|subcommand` or `command|argument`, in lower case. */
  readonly subject: string;
  /** In upper case. Set if the rule allows only this first argument. */
  readonly firstArg?: string;
  matches(command: Command): boolean;
}

const enum Permission {
  Unknown,
  Allowed,
  Denied,
  /** Allowed only with certain first arguments. */
  Conditional,
}

export class CommandRules {
  private allowsByDefault = false;
  /** Until `finishRules`, this includes rules that later ones override. */
  private rules: Rule[] = [];
  /** A Permission for each command id. One byte each, since every selector of every user may fill it. */
  private permissions = NO_PERMISSIONS;
  /** The allowed first arguments, by the id of each command whose permission is conditional. */
  private firstArgs: Map<number, string[]> | undefined = undefined;

  get allowsAll(): boolean {
    return this.allowsByDefault && this.rules.every((rule) => rule.allows);
  }

  copy(): CommandRules {
    const copy = new CommandRules();
    copy.allowsByDefault = this.allowsByDefault;
    copy.rules = this.rules.slice();
    return copy;
  }

  /** Appends a rule that starts with + or -. Only for a new instance or a copy, before `finishRules`. */
  addRule(text: string, commands: CommandTable): void {
    const allows = text.startsWith('+');
    const subject = text.slice(1).toLowerCase();
    if (subject === '@all') {
      this.allowsByDefault = allows;
      this.rules = [];
    } else this.rules.push({ allows, subject, ...parseSubject(subject, allows, commands) });
  }

  /** Removes each rule that is followed by a rule for the same subject, or for its parent command. */
  finishRules(): void {
    const lastIndexes = new ByteStringMap(this.rules.map(({ subject }, index) => [subject, index] as const));
    this.rules = this.rules.filter(({ subject }, index) =>
      [subject, subject.split('|', 1)[0]].every(
        (overridingSubject) => (lastIndexes.get(overridingSubject) ?? index) <= index,
      ),
    );
  }

  isAllowed(command: Command, args: Args): boolean {
    const permission = this.permissions[command.id] || this.computePermission(command);
    if (permission !== Permission.Conditional) return permission === Permission.Allowed;
    return args.count > 1 && this.firstArgs?.get(command.id)?.includes(args.getKeyword(1)) === true;
  }

  describe(): string[] {
    return [{ allows: this.allowsByDefault, subject: '@all' }, ...this.rules].map(
      ({ allows, subject }) => (allows ? '+' : '-') + subject,
    );
  }

  private computePermission(command: Command): Permission {
    let allowance: true | string[] = this.allowsByDefault || [];
    for (const { allows, firstArg, matches } of this.rules) {
      if (!matches(command)) continue;
      if (firstArg === undefined) allowance = allows || [];
      else if (allowance !== true) allowance.push(firstArg);
    }
    // A client must always be able to authenticate as another user, or to quit.
    if (command.flags.has('no_auth')) allowance = true;
    let permission = allowance === true ? Permission.Allowed : Permission.Denied;
    if (allowance !== true && allowance.length > 0) {
      permission = Permission.Conditional;
      this.firstArgs ??= new Map();
      this.firstArgs.set(command.id, allowance);
    }
    if (command.id >= this.permissions.length) {
      const grownPermissions = new Uint8Array(command.id + 1);
      grownPermissions.set(this.permissions);
      this.permissions = grownPermissions;
    }
    this.permissions[command.id] = permission;
    return permission;
  }
}

function parseSubject(subject: string, allows: boolean, commands: CommandTable): Pick<Rule, 'matches' | 'firstArg'> {
  if (subject.startsWith('@')) {
    const category = commands.categories.find((name) => name === subject.slice(1));
    if (category !== undefined) return { matches: ({ categories }) => categories.includes(category) };
  }
  const namedCommand = commands.findByName(subject);
  if (namedCommand !== undefined)
    return { matches: (command) => command === namedCommand || command.parent === namedCommand };
  if (isForeignName(subject)) return { matches: () => false };

  const separatorIndex = subject.lastIndexOf('|');
  const parentCommand =
    allows && separatorIndex > 0 ? commands.findByName(subject.slice(0, separatorIndex)) : undefined;
  if (parentCommand?.parent !== undefined) throw new RuleError('Allowing first-arg of a subcommand is not supported');
  if (parentCommand === undefined || parentCommand.subcommands !== undefined) throw new RuleError(UNKNOWN_NAME);
  const firstArg = subject.slice(separatorIndex + 1);
  if (!/^[!-~]{1,127}$/.test(firstArg)) throw new RuleError(BAD_SYNTAX);
  return { matches: (command) => command === parentCommand, firstArg: firstArg.toUpperCase() };
}
