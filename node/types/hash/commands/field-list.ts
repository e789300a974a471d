/** The arguments of the commands that end in `FIELDS numfields field ...`. */
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { parseTimeFormat, type TimeFormat } from '../../shared/expiry.ts';

const WRONG_FIELD_COUNT = new ReplyError(
  'ERR numfields should be greater than 0 and match the provided number of fields',
);

export const enum Option {
  Nx = 1,
  Xx = 2,
  Fnx = 4,
  Fxx = 8,
  /** KEEPTTL for HSETEX, PERSIST for HGETEX. */
  KeepTtlOrPersist = 16,
}

/** Returns the index of the keyword FIELDS, searching from `firstIndex` on. */
export function findFieldsKeyword(args: Args, firstIndex: number): number {
  for (let index = firstIndex; index < args.count - 1; index++) if (args.is(index, 'FIELDS')) return index;
  throw WRONG_FIELD_COUNT;
}

/**
 * Checks the keyword FIELDS and the count after it, and returns the index of the first field. Each field has `step`
 * arguments.
 */
export function parseFieldCount(args: Args, keywordIndex: number, step = 1, error = WRONG_FIELD_COUNT): number {
  if (!args.is(keywordIndex, 'FIELDS')) throw SYNTAX_ERROR;
  const count = args.getInt(keywordIndex + 1);
  if (count === 0 || count * step !== args.count - keywordIndex - 2) throw error;
  return keywordIndex + 2;
}

/** The options of HSETEX or HGETEX. One instance is reused for every call. */
export class FieldOptions {
  flags = 0;
  timeFormat: TimeFormat | undefined = undefined;
  timeIndex = 0;

  /** Parses the arguments between the key and `end`. An option may be repeated, but not contradicted. */
  parse(args: Args, end: number, isSetting: boolean): this {
    this.flags = 0;
    this.timeFormat = undefined;
    for (let index = 2; index < end; index++) {
      const format = parseTimeFormat(args, index);
      if (format === undefined) this.flags |= parseFlag(args, index, isSetting);
      else if (index + 1 === end || (this.timeFormat ?? format) !== format) throw SYNTAX_ERROR;
      else {
        this.timeFormat = format;
        this.timeIndex = ++index;
      }
    }
    if (this.has(Option.Nx | Option.Xx) || this.has(Option.Fnx | Option.Fxx)) throw SYNTAX_ERROR;
    if (this.timeFormat !== undefined && this.has(Option.KeepTtlOrPersist)) throw SYNTAX_ERROR;
    return this;
  }

  /** Returns true if all flags in `options` are set. */
  has(options: number): boolean {
    return (this.flags & options) === options;
  }
}

function parseFlag(args: Args, index: number, isSetting: boolean): Option {
  if (args.is(index, isSetting ? 'KEEPTTL' : 'PERSIST')) return Option.KeepTtlOrPersist;
  if (isSetting) {
    if (args.is(index, 'NX')) return Option.Nx;
    if (args.is(index, 'XX')) return Option.Xx;
    if (args.is(index, 'FNX')) return Option.Fnx;
    if (args.is(index, 'FXX')) return Option.Fxx;
  }
  throw SYNTAX_ERROR;
}
