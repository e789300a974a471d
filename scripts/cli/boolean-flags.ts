/**
 * Parses the values of boolean flags. yargs alone reads every value except `true` as false, including `--dry-run=yes`.
 */
import yargs, { type Argv, type CommandModule } from 'yargs';

const TRUE_VALUE = /^(?:yes|true|on|1)$/i;
const FALSE_VALUE = /^(?:no|false|off|0)$/i;
/** Excludes 0 and 1: as a separate argument, a digit may be a positional argument, such as a node id prefix. */
const SEPARATE_VALUE = /^(?:yes|true|on|no|false|off)$/i;

type Subcommand = Pick<CommandModule, 'builder'>;
type ParserWithOptions = Argv & { getOptions(): { boolean: string[]; alias: Record<string, string[]> } };

/** yargs accepts `--dryRun` for `--dry-run`. */
const normalizeName = (flag: string): string => flag.replaceAll('-', '').toLowerCase();

function findBooleanNames(subcommands: readonly Subcommand[]): Set<string> {
  const parser = yargs([]) as ParserWithOptions;
  for (const { builder } of subcommands) if (typeof builder === 'function') builder(parser);
  const options = parser.getOptions();
  return new Set(options.boolean.flatMap((name) => [name, ...(options.alias[name] ?? [])]).map(normalizeName));
}

/**
 * Rewrites the values of boolean flags as `true` or `false`. `error` describes the first value that is not a boolean.
 */
export function normalizeBooleanFlags(
  args: readonly string[],
  subcommands: readonly Subcommand[],
): { args: string[]; error?: string } {
  if (!args.some((arg) => arg.includes('=') || SEPARATE_VALUE.test(arg))) return { args: [...args] };
  const booleanNames = findBooleanNames(subcommands);
  const normalized: string[] = [];
  let error: string | undefined;
  for (let index = 0; index < args.length; index++) {
    const [, flag = '', attachedValue] = /^(-[\w-]+)(?:=(.*))?$/s.exec(args[index]) ?? [];
    // In a group of short flags, the value belongs to the last.
    const isBoolean = booleanNames.has(normalizeName(flag.startsWith('--') ? flag : flag.slice(-1)));
    const hasSeparateValue = isBoolean && attachedValue === undefined && SEPARATE_VALUE.test(args[index + 1] ?? '');
    const value = hasSeparateValue ? args[++index] : attachedValue;
    if (!isBoolean || value === undefined) normalized.push(args[index]);
    else {
      if (!TRUE_VALUE.test(value) && !FALSE_VALUE.test(value)) error ??= `${flag} takes yes or no, not "${value}"`;
      normalized.push(`${flag}=${TRUE_VALUE.test(value)}`);
    }
  }
  return { args: normalized, error };
}
