/** The RDB form of a data type. */
import { type Address, getOffset } from '../memory/heap.ts';
import { prefetch } from '../memory/prefetch.ts';
import type { Value } from '../structures/value.ts';
import type { RdbType } from './format.ts';
import type { RdbReader } from './reader.ts';
import type { RdbWriter, Steps } from './writer.ts';

/** Fills an empty `value`. Wherever it yields or throws, `value` must be safe to release. */
export type ReadValue<Settings = unknown> = (input: RdbReader, value: Value, settings: Settings) => Steps;

/** Something that a server needs, beyond RDB version 11, to load a value. */
export interface RdbFeature {
  /** Completes "the key needs ...". */
  readonly name: string;
  /** The servers that have the feature, for `slotkeep check`. */
  readonly requiredServer: string;
  /** `valkeyVersion` is the version that a replica announced, or '0' if it is not Valkey. */
  isSupportedBy(valkeyVersion: string): boolean;
}

export interface ValueCodec<Settings = unknown> {
  getRdbType(value: Value): RdbType;
  /** Writes what follows the key. `value` is neither changed nor moved until the last step. */
  write(out: RdbWriter, value: Value): Steps;
  /** The reader of each RDB type byte. */
  readonly readers?: { readonly [type in RdbType]?: ReadValue<Settings> };
  /** Set by `createModuleCodec`. */
  readonly module?: { readonly id: bigint; readonly read: ReadValue<Settings> };
  /** Omitted if every server with RDB version 11 loads every value of the type. */
  getRequiredFeature?(value: Value): RdbFeature | undefined;
}

export const ELEMENTS_PER_STEP = 256;

const addresses = new Int32Array(ELEMENTS_PER_STEP);
const offsets = new Int32Array(ELEMENTS_PER_STEP);

/**
 * Yields the handles of a set or hash, which must not change, in batches. If `areAddresses`, it prefetches the members.
 */
export function* scanInBatches(
  value: Value,
  scan: (value: Value, cursor: number, limit: number, visit: (handle: number) => void) => number,
  areAddresses = true,
): Generator<number[]> {
  let cursor = 0;
  do {
    const handles: number[] = [];
    cursor = scan(value, cursor, ELEMENTS_PER_STEP, (handle) => handles.push(handle));
    const count = areAddresses ? Math.min(handles.length, ELEMENTS_PER_STEP) : 0;
    for (let i = 0; i < count; i++) {
      addresses[i] = handles[i];
      offsets[i] = getOffset(handles[i] as Address);
    }
    prefetch(addresses, offsets, count);
    yield handles;
  } while (cursor !== 0);
}
