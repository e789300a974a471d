/** Compares sets and hashes with JavaScript's collections, through growth, shrinking, copying and compaction. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import type { DataType } from '../../../node/keyspace/data-type.ts';
import { Entry } from '../../../node/keyspace/entry.ts';
import {
  allocate,
  free,
  getAllocatedBytes,
  getAllocationSize,
  startCompactingSlabs,
  stopCompacting,
} from '../../../node/memory/heap.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { MemberName } from '../../../node/structures/member-table.ts';
import type { ByteRange } from '../../../node/structures/packed.ts';
import { countExpiredFields, getEarliestExpiryMs, HashEncoding } from '../../../node/types/hash/field-expiry.ts';
import {
  findField,
  forEachField,
  getFieldCount,
  getFieldExpiry,
  getFieldName,
  getFieldValue,
  NO_FIELD,
  putField,
  removeField,
  setFieldExpiry,
} from '../../../node/types/hash/hash.ts';
import { hashType } from '../../../node/types/hash/type.ts';
import { addToSet, forEachMember, getSetSize, isSetMember, removeFromSet } from '../../../node/types/set/set.ts';
import { setType } from '../../../node/types/set/type.ts';

const HASH_LIMITS = { listpackEntries: 512, listpackValueBytes: 64 };
const SET_LIMITS = { intsetEntries: 512, listpackEntries: 128, listpackValueBytes: 64 };

const toName = (text: string) => new MemberName().setBytes(Buf.of(text), 0, text.length);
const toText = ({ buf, start, size }: ByteRange) => buf.getText(start, size);
const createValue = (type: DataType) => new Entry().create(Buf.of('key'), 0, 3, type.id, 0, false);

function release(value: Entry): void {
  Array.from(value.memoryMethods?.release(value) ?? []);
  free(value.record);
}

function replaceWithCopy(value: Entry): Entry {
  if (value.memoryMethods === undefined) return value;
  const copy = createValue(value.type);
  value.memoryMethods.copy(value, copy);
  release(value);
  return copy;
}

function compact(value: Entry): void {
  // Compaction moves only what fits into the free cells of fuller slabs, so create such slabs.
  const fillers = [10, 12, 18, 20, 22, 24].flatMap((size) => Array.from({ length: 12_000 }, () => allocate(size)));
  const kept = fillers.filter((address, i) => i % 2 === 0 || void free(address));
  startCompactingSlabs();
  value.relocate();
  let cursor = 0;
  do cursor = value.memoryMethods?.compact(value, cursor) ?? 0;
  while (cursor !== 0);
  stopCompacting();
  for (const address of kept) free(address);
}

const WIDE_INTEGERS = ['-32769', '2147483648', '9007199254740993', '-9223372036854775808', '9223372036854775807'];
const createIntegerArbitrary = (range: number) =>
  fc.oneof(fc.integer({ min: -2, max: range }).map(String), fc.constantFrom(...WIDE_INTEGERS));
const createWordArbitrary = (range: number) => fc.nat(range).map((number) => (number === 0 ? '' : `m${number}`));
const aroundSizeLimits = fc.integer({ min: 108, max: 132 }).map((size) => 'x'.repeat(size));
const POOLS = {
  'few integers': createIntegerArbitrary(20),
  'many integers': createIntegerArbitrary(5000),
  'few words and integers': fc.oneof(createWordArbitrary(10), createIntegerArbitrary(10)),
  'many words': createWordArbitrary(10_000),
  'long words': fc.oneof(createWordArbitrary(10), aroundSizeLimits),
};
const createStepsArbitrary = <T>(step: fc.Arbitrary<T>) => fc.array(step, { minLength: 5000, maxLength: 5000 });
const RUNS = { seed: 7, numRuns: 2, endOnFailure: true };

test.each(Object.entries(POOLS))('a set of %s matches its model, and leaks nothing', async (_pool, members) => {
  await fc.assert(
    fc.property(createStepsArbitrary(fc.tuple(fc.nat(2), members)), (steps) => {
      let set = createValue(setType);
      const model = new Set<string>();
      for (const [i, [action, member]] of steps.entries()) {
        expect(isSetMember(set, toName(member))).toBe(model.has(member));
        if (action === 0) expect(removeFromSet(set, toName(member))).toBe(model.delete(member));
        else expect(addToSet(set, SET_LIMITS, toName(member))).toBe(model.size < model.add(member).size);
        if (i % 1000 === 500) compact(set);
        if (i === 3000) set = replaceWithCopy(set);
      }
      const listed: string[] = [];
      forEachMember(set, (buf, start, size) => listed.push(buf.getText(start, size)));
      expect([getSetSize(set), listed.sort()]).toEqual([model.size, [...model].sort()]);
      for (const member of model) removeFromSet(set, toName(member));
      expect([set.size, getAllocatedBytes()]).toEqual([0, getAllocationSize(set.record)]);
      release(set);
    }),
    RUNS,
  );
});

test.each(
  Object.entries(POOLS).flatMap(([pool, texts]) => [false, true].map((hasExpiry) => ({ pool, texts, hasExpiry }))),
)('a hash of $pool matches its model, and leaks nothing (field expiry: $hasExpiry)', async ({ texts, hasExpiry }) => {
  const expiry = hasExpiry ? fc.option(fc.nat(1000), { nil: undefined }) : fc.constant(undefined);
  const step = fc.tuple(fc.constantFrom('put', 'put', 'put', 'time', 'remove'), texts, texts, expiry);
  await fc.assert(
    fc.property(createStepsArbitrary(step), (steps) => {
      let hash = createValue(hashType);
      const model = new Map<string, [value: string, expiresAtMs: unknown]>();
      for (const [i, [action, text, value, expiresAtMs]] of steps.entries()) {
        const name = toName(text);
        const field = findField(hash, name);
        const old = model.get(text);
        expect(field === NO_FIELD ? undefined : toText(getFieldValue(hash, field))).toBe(old?.[0]);
        if (action === 'put') {
          putField(hash, HASH_LIMITS, field, name, Buf.of(value), 0, value.length, expiresAtMs);
          model.set(text, [value, expiresAtMs]);
        } else if (action === 'remove' && model.delete(text)) removeField(hash, field);
        else if (old !== undefined && hasExpiry) {
          setFieldExpiry(hash, HASH_LIMITS, field, name, expiresAtMs);
          old[1] = expiresAtMs;
        }
        if (i % 1000 === 500) compact(hash);
        if (i === 3000) hash = replaceWithCopy(hash);
      }
      const listed: typeof model = new Map();
      forEachField(hash, (field) =>
        listed.set(toText(getFieldName(hash, field)), [
          toText(getFieldValue(hash, field)),
          getFieldExpiry(hash, field),
        ]),
      );
      expect([getFieldCount(hash), [...listed].sort()]).toEqual([model.size, [...model].sort()]);
      expect(hash.encoding >= HashEncoding.TableWithExpiry).toBe(hasExpiry);
      if (hasExpiry) {
        const expiryTimes = [...model.values()].flatMap(([, expiresAtMs]) => (expiresAtMs ?? []) as number[]);
        expect(getEarliestExpiryMs(hash)).toBe(Math.min(...expiryTimes));
        expect(countExpiredFields(hash, 500)).toBe(expiryTimes.filter((expiresAtMs) => expiresAtMs < 500).length);
      }
      release(hash);
      expect(getAllocatedBytes()).toBe(0);
    }),
    RUNS,
  );
});
