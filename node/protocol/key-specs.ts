/** Key specs: the arguments of a command that are keys, and how the command accesses them. */
import type { Args } from './args.ts';
import { parseInt64 } from './numbers.ts';

export type KeyFlag =
  'RO' | 'RW' | 'OW' | 'RM' | 'access' | 'update' | 'insert' | 'delete' | 'not_key' | 'incomplete' | 'variable_flags';

export type KeySpec = {
  flags: readonly KeyFlag[];
  /** The distance between the indexes of consecutive keys; 1 by default. */
  step?: number;
} & (
  | {
      first: number;
      /** Negative counts from the end: -1 is the last argument. */
      last: number;
    }
  | {
      /** The index of the argument that gives the number of keys that follow it. */
      countIndex: number;
    }
  | {
      /** The keys follow this upper-case keyword, which is searched for from argument `from` on. */
      keyword: string;
      from: number;
      /** One key, all arguments to the end, or the first half of them. */
      take: 'one' | 'rest' | 'half';
    }
  | {
      /** The positions cannot be derived from the arguments, as with the keys that SORT's patterns name. */
      unknown: true;
    }
);

export interface KeyLayout {
  readonly specs: readonly KeySpec[];
  /** The keys at fixed indexes, as COMMAND's first, last and step; all 0 if there are none. */
  readonly first: number;
  readonly last: number;
  readonly step: number;
  /** True if there are other keys too, which `findKeyIndexes` must search for. */
  readonly movable: boolean;
  readonly find: ((args: Args) => number[]) | undefined;
}

export function buildKeyLayout(specs: readonly KeySpec[], find: KeyLayout['find']): KeyLayout {
  const layout = { specs, first: 0, last: 0, step: 0, movable: find !== undefined, find };
  for (const spec of specs) {
    if (!('first' in spec)) layout.movable = true;
    else if (layout.first === 0) Object.assign(layout, { first: spec.first, last: spec.last, step: spec.step ?? 1 });
    else if (spec.first === layout.last + 1 && (spec.step ?? 1) === 1) layout.last = spec.last;
    else layout.movable = true;
  }
  return layout;
}

/** Returns the argument indexes of a command's keys; none for malformed arguments, which the handler reports. */
export function findKeyIndexes(layout: KeyLayout, args: Args): number[] {
  if (layout.find !== undefined) return layout.find(args);
  const indexes: number[] = [];
  for (const spec of layout.specs) collectKeyIndexes(spec, args, indexes);
  return indexes;
}

/** Returns the index and the flags of each key. `actualFlags` is the result of `CommandSpec.keyFlags`. */
export function findKeysWithFlags(
  layout: KeyLayout,
  args: Args,
  actualFlags: readonly KeyFlag[] | undefined,
): { index: number; flags: readonly KeyFlag[] }[] {
  const { specs } = layout;
  const indexesBySpec = specs.slice(0, -1).map((spec) => {
    const specIndexes: number[] = [];
    collectKeyIndexes(spec, args, specIndexes);
    return new Set(specIndexes);
  });
  return findKeyIndexes(layout, args).map((index) => {
    // A key that only `findKeys` can find, such as the destination of SORT, belongs to the last spec.
    const { flags } =
      specs[indexesBySpec.findIndex((specIndexes) => specIndexes.has(index))] ?? specs[specs.length - 1];
    return { index, flags: actualFlags ?? flags };
  });
}

function collectKeyIndexes(spec: KeySpec, args: Args, indexes: number[]): void {
  if ('unknown' in spec) return;
  const step = spec.step ?? 1;
  let first: number;
  let last: number;
  if ('first' in spec) {
    first = spec.first;
    last = spec.last < 0 ? args.count + spec.last : spec.last;
  } else if ('countIndex' in spec) {
    if (spec.countIndex >= args.count) return;
    first = spec.countIndex + 1;
    last =
      first +
      (Number(parseInt64(args.buf, args.getStart(spec.countIndex), args.getSize(spec.countIndex)) ?? 0) - 1) * step;
  } else {
    first = spec.from + 1;
    while (first < args.count && !args.is(first - 1, spec.keyword)) first++;
    if (spec.take === 'one') last = first;
    else last = spec.take === 'rest' ? args.count - 1 : first + ((args.count - first) >> 1) - 1;
  }
  if (last < args.count) for (let index = first; index <= last; index += step) indexes.push(index);
}
