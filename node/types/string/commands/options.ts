/** The options of SET, GETEX and MSETEX, which share one grammar. */
import type { Args } from '../../../protocol/args.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { parseExpiryTime, parseTimeFormat, type TimeFormat } from '../../shared/expiry.ts';

export const enum Option {
  Nx = 1,
  Xx = 2,
  IfEq = 4,
  Get = 8,
  KeepTtl = 16,
  Persist = 32,
  Time = 64,
  Conditions = Nx | Xx | IfEq,
  Lifetimes = KeepTtl | Persist | Time,
}

/** Each command reuses one instance. */
export class StringOptions {
  /** The parsed options, as bit flags. */
  flags = 0;
  /** The index of the argument after IFEQ. */
  comparisonIndex = 0;
  private readonly acceptedOptions: number;
  private timeFormat: TimeFormat | undefined = undefined;
  private timeIndex = 0;

  /** Every command accepts a time, besides the options in `acceptedOptions`. */
  constructor(acceptedOptions: number) {
    this.acceptedOptions = acceptedOptions;
  }

  /** An option may be repeated, except IFEQ. Two different ones of a group are an error. */
  parse(args: Args, first: number): void {
    this.flags = 0;
    this.timeFormat = undefined;
    for (let index = first; index < args.count; index++) {
      const format = parseTimeFormat(args, index);
      const option = format === undefined ? parseFlag(args, index) & this.acceptedOptions : Option.Time;
      const group = option & Option.Conditions ? Option.Conditions : option & Option.Lifetimes ? Option.Lifetimes : 0;
      if (option === 0 || this.flags & group & ~option || this.flags & option & Option.IfEq) throw SYNTAX_ERROR;
      if (option & (Option.Time | Option.IfEq) && ++index === args.count) throw SYNTAX_ERROR;
      if (option === Option.IfEq) this.comparisonIndex = index;
      else if (format !== undefined) {
        if (this.timeFormat !== undefined && this.timeFormat !== format) throw SYNTAX_ERROR;
        this.timeFormat = format;
        this.timeIndex = index;
      }
      this.flags |= option;
    }
  }

  has(option: Option): boolean {
    return (this.flags & option) !== 0;
  }

  /** Returns undefined if there was no time option. */
  getExpiryTime(args: Args, nowMs: number): Int64 | undefined {
    return this.timeFormat === undefined ? undefined : parseExpiryTime(args, this.timeIndex, this.timeFormat, nowMs, 1);
  }
}

function parseFlag(args: Args, index: number): number {
  if (args.is(index, 'NX')) return Option.Nx;
  if (args.is(index, 'XX')) return Option.Xx;
  if (args.is(index, 'GET')) return Option.Get;
  if (args.is(index, 'KEEPTTL')) return Option.KeepTtl;
  if (args.is(index, 'IFEQ')) return Option.IfEq;
  return args.is(index, 'PERSIST') ? Option.Persist : 0;
}
