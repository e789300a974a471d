/** Compares a sorted set with a sorted array, in both encodings, with compaction between steps. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Entry } from '../../../../node/keyspace/entry.ts';
import { free, getAllocatedBytes, startCompactingSlabs, stopCompacting } from '../../../../node/memory/heap.ts';
import { Buf } from '../../../../node/protocol/bytes.ts';
import { Boundary } from '../../../../node/types/sorted-set/boundary.ts';
import { SortedSetBuilder } from '../../../../node/types/sorted-set/builder.ts';
import { SortedSetReader } from '../../../../node/types/sorted-set/reader.ts';
import {
  countBefore,
  getSortedSetSize,
  MemberFinder,
  removeRanks,
} from '../../../../node/types/sorted-set/sorted-set.ts';
import { sortedSetType } from '../../../../node/types/sorted-set/type.ts';
import { ArgGenerator } from '../../../support/workloads/arg-generator.ts';

type Pair = [member: string, score: number];

const finder = new MemberFinder();
const reader = new SortedSetReader();
const LIMITS = { listpackEntries: 128, listpackValueBytes: 64 };

const createSet = () => new Entry().create(Buf.of('k'), 0, 1, sortedSetType.id, 0, false);
const find = (set: Entry, member: string) => finder.find(set, Buf.of(member), 0, member.length);
const sortPairs = (model: Map<string, number>) =>
  [...model].sort(([a, x], [b, y]) => (x !== y ? (x < y ? -1 : 1) : a < b ? -1 : 1));

function putMember(set: Entry, member: string, score: number): void {
  if (find(set, member)) finder.rescore(set, score);
  else finder.add(set, LIMITS, score);
}

function readPairs(set: Entry, from = 0, count = getSortedSetSize(set), reverse = false): Pair[] {
  const pairs: Pair[] = [];
  reader.open(set, from, count, reverse);
  while (reader.next()) pairs.push([reader.buf.getText(reader.start, reader.size), reader.score]);
  return pairs;
}

/** Returns the number of times that the release yielded. */
function release(set: Entry): number {
  const yieldCount = [...(set.memoryMethods?.release(set) ?? [])].length;
  free(set.record);
  return yieldCount;
}

function compact(set: Entry): void {
  startCompactingSlabs();
  set.relocate();
  let cursor = 0;
  do cursor = set.memoryMethods?.compact(set, cursor) ?? 0;
  while (cursor !== 0);
  stopCompacting();
}

function expectSame(set: Entry, pairs: Pair[], random: ArgGenerator): void {
  expect(readPairs(set).join()).toBe(pairs.join());
  for (let probe = 0; probe < 5 && pairs.length > 0; probe++) {
    const rank = random.nextInt(0, pairs.length - 1);
    const [member, score] = pairs[rank];
    expect([find(set, member), finder.score, finder.getRank(set)]).toEqual([true, score, rank]);
    expect(countBefore(set, new Boundary().setScore(score, false))).toBe(pairs.findIndex((pair) => pair[1] === score));
    expect(countBefore(set, new Boundary().setScore(score, true))).toBe(
      pairs.findLastIndex((pair) => pair[1] === score) + 1,
    );
    const count = random.nextInt(0, Math.min(pairs.length - rank, 150));
    expect(readPairs(set, rank, count, true)).toEqual(pairs.slice(rank, rank + count).reverse());
  }
}

test.each([
  { layout: 'packed', members: 100, writes: 20, longMemberRatio: 0, rounds: 150 },
  { layout: 'a few leaves', members: 400, writes: 100, longMemberRatio: 0.01, rounds: 100 },
  { layout: 'three levels', members: 30_000, writes: 3000, longMemberRatio: 0.01, rounds: 24 },
])('matches a sorted array and leaks nothing: $layout', ({ members, writes, longMemberRatio, rounds }) => {
  const random = new ArgGenerator(members, []);
  const before = getAllocatedBytes();
  const set = createSet();
  const model = new Map<string, number>();
  const generateMember = () => {
    const number = random.nextInt(0, members);
    if (random.nextBoolean(longMemberRatio)) return `${number % 5}`.padEnd(random.nextInt(118, 124), '\xff');
    return number % 3 === 0 ? String(number) : `m${number}`;
  };
  let edge = 1e6;
  const scoreGenerators = [
    () => random.nextInt(0, 3),
    () => random.nextInt(-1e5, 1e5) / random.pick([1, 100, 7]),
    () => ++edge,
    () => -++edge,
  ];
  for (let round = 0; round < rounds; round++) {
    const generateScore = random.pick(scoreGenerators);
    const removalRatio = random.pick([0.1, 0.1, 0.7]);
    for (let i = 0; i < writes; i++) {
      const member = generateMember();
      if (!random.nextBoolean(removalRatio)) {
        const score = random.nextBoolean(0.01) ? random.pick([Infinity, -Infinity]) : generateScore();
        putMember(set, member, score);
        model.set(member, score);
      } else if (find(set, member) !== model.delete(member)) expect.fail(`the set and its model disagree on ${member}`);
      else if (!Number.isNaN(finder.score)) finder.remove(set);
    }
    const pairs = sortPairs(model);
    if (random.nextBoolean(0.3)) {
      const from = random.pick([0, random.nextInt(0, pairs.length)]);
      const count = random.nextInt(0, pairs.length - from);
      removeRanks(set, from, count);
      for (const [member] of pairs.splice(from, count)) model.delete(member);
    }
    compact(set);
    expectSame(set, pairs, random);
  }
  removeRanks(set, 0, model.size);
  expect([set.size, set.encoding]).toEqual([0, 0]);
  release(set);
  expect(getAllocatedBytes()).toBe(before);
});

test('a packed set returns every score exactly', async () => {
  const scores = fc.oneof(
    fc.double({ noNaN: true }),
    fc.maxSafeInteger(),
    fc.integer().map((count) => count / 10_000),
  );
  // The bytes of these two scores are the decimal text of an integer.
  const examples: [number][] = [[Buffer.from('12345678').readDoubleLE()], [Buffer.from('1234').readInt32LE() / 10_000]];
  await fc.assert(
    fc.property(scores, (score) => {
      const set = createSet();
      putMember(set, 'm', score);
      expect(readPairs(set)).toEqual([['m', score + 0]]);
      release(set);
    }),
    { seed: 1, numRuns: 1000, examples },
  );
});

test.each([
  { count: 128, maxPackedMembers: 128, encoding: 'listpack' },
  { count: 129, maxPackedMembers: 128, encoding: 'skiplist' },
  { count: 3000, maxPackedMembers: 5000, encoding: 'listpack' },
])('builds $count members in order as a $encoding', ({ count, maxPackedMembers, encoding }) => {
  const limits = { ...LIMITS, listpackEntries: maxPackedMembers };
  const pairs = Array.from({ length: count }, (_, i): Pair => [`member ${i}`, i / 3]);
  const set = createSet();
  const builder = new SortedSetBuilder();
  builder.begin(set, limits, count);
  for (const [member, score] of pairs) builder.add(set, limits, Buf.of(member), 0, member.length, score);
  builder.finish(set);
  expect([set.encodingName, readPairs(set)]).toEqual([encoding, pairs]);
  release(set);
});

test('a large set is copied completely, has a size estimate within 25% and is freed in steps', () => {
  const before = getAllocatedBytes();
  const set = createSet();
  for (let i = 0; i < 20_000; i++) putMember(set, `m${i}`, (i * 7919) % 1000);
  expect(Math.abs(set.totalBytes / (getAllocatedBytes() - before) - 1)).toBeLessThan(0.25);
  const pairs = readPairs(set);
  const copy = createSet();
  set.memoryMethods?.copy(set, copy);
  expect(release(set)).toBeGreaterThan(20);
  expectSame(copy, pairs, new ArgGenerator(1, []));
  release(copy);
  expect(getAllocatedBytes()).toBe(before);
});
