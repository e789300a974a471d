/** Compares stream ids with BigInt, and the id tree with a sorted array. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { getAllocatedBytes } from '../../../../node/memory/heap.ts';
import { Buf } from '../../../../node/protocol/bytes.ts';
import { toInt64 } from '../../../../node/protocol/numbers.ts';
import { Id, StreamId } from '../../../../node/types/stream/id.ts';
import { IdTree, TreeRoot } from '../../../../node/types/stream/id-tree.ts';
import { NameSlot, NameTable } from '../../../../node/types/stream/name-table.ts';

const nearEdge = fc
  .tuple(fc.constantFrom(0n, 2n ** 31n, 2n ** 32n, 2n ** 53n, 2n ** 63n), fc.bigInt(-2n, 2n))
  .map(([edge, offset]) => BigInt.asUintN(64, edge + offset));
const part = fc.oneof(nearEdge, fc.bigInt(0n, 2n ** 64n - 1n));
const createId = (ms: bigint, seq: bigint) => new StreamId().set(toInt64(ms) ?? ms, toInt64(seq) ?? seq);

test('ids are printed, compared, subtracted and incremented exactly', async () => {
  const property = fc.property(part, part, part, part, (ms, seq, baseMs, baseSeq) => {
    const [id, base, sum] = [createId(ms, seq), createId(baseMs, baseSeq), new StreamId()];
    const combined = (ms << 64n) + seq;
    expect(String(id)).toBe(`${ms}-${seq}`);
    expect(id.compare(base)).toBe(Math.sign(Number(combined - (baseMs << 64n) - baseSeq)));
    expect(BigInt(id.getSeqDelta(base))).toBe(BigInt.asIntN(64, seq - baseSeq));
    sum.setSum(base, id.getMsDelta(base), id.getSeqDelta(base));
    expect(String(sum)).toBe(`${ms}-${seq}`);
    const next = combined + 1n;
    expect(id.increment()).toBe(next < 2n ** 128n);
    if (next === 2n ** 128n) return;
    expect(String(id)).toBe(`${next >> 64n}-${BigInt.asUintN(64, next)}`);
    expect([id.decrement(), String(id)]).toEqual([true, `${ms}-${seq}`]);
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

const SPAN = 20_000;
const ascending = Array.from({ length: SPAN }, (_, i) => 2 * i + 1);
const ORDERS = {
  ascending,
  descending: ascending.toReversed(),
  scattered: ascending.map((_, i) => ascending[(i * 7919) % SPAN]),
};
const pairs = Object.keys(ORDERS).flatMap((a) => Object.keys(ORDERS).map((b) => [a, b] as (keyof typeof ORDERS)[]));

test.each(pairs)('a tree filled in %s order and emptied in %s order matches its model', (filling, emptying) => {
  const bytesBefore = getAllocatedBytes();
  const tree = new IdTree(Id.Bytes + 4).open(new Buf(Buffer.alloc(TreeRoot.Bytes)), 0);
  const id = new StreamId();
  const model = new Set<number>();
  const readValue = (found: boolean) => (found ? tree.buf.view.getInt32(tree.offset + Id.Bytes) : undefined);

  function expectMatchesModel(): void {
    const sorted = [...model].sort((a, b) => a - b);
    const [forward, backward]: (number | undefined)[][] = [[], []];
    for (let hasEntry = tree.first(); hasEntry; hasEntry = tree.next()) forward.push(readValue(true));
    for (let hasEntry = tree.last(); hasEntry; hasEntry = tree.previous()) backward.push(readValue(true));
    expect([tree.size, forward.join(), backward.reverse().join()]).toEqual([model.size, sorted.join(), sorted.join()]);
    for (let probe = 0; probe <= 2 * SPAN; probe += 625) {
      expect(readValue(tree.seek(id.set(1, probe)))).toBe(sorted.find((value) => value >= probe));
      expect(readValue(tree.seekBack(id))).toBe(sorted.findLast((value) => value <= probe));
    }
    // This bound holds however sparse the nodes are.
    expect(getAllocatedBytes() - bytesBefore).toBeLessThanOrEqual(model.size * 8 * tree.slotBytes);
  }

  for (const value of ORDERS[filling]) {
    if (tree.insert(id.set(1, value))) tree.buf.view.setInt32(tree.offset + Id.Bytes, value);
    if (model.add(value).size % 5000 === 0) expectMatchesModel();
  }
  expect(tree.insert(id.set(1, 1))).toBe(false);
  for (const value of ORDERS[emptying]) {
    if (tree.find(id.set(1, value))) tree.remove();
    model.delete(value);
    if (model.size % 5000 === 0 || model.size === 100) expectMatchesModel();
  }
});

test('a name table distinguishes names whose hashes collide', () => {
  const table = new NameTable(NameSlot.Bytes);
  table.tree.open(new Buf(Buffer.alloc(TreeRoot.Bytes)), 0);
  const name = Buf.allocate(4);
  // About eighteen pairs among these share a 30-bit hash.
  const numbers = Array.from({ length: 200_000 }, (_, n) => n);
  const encodeName = (n: number) => {
    name.view.setInt32(0, n);
    return name;
  };
  expect(numbers.filter((n) => !table.add(encodeName(n), 0, 4))).toEqual([]);
  for (const n of numbers) if (n % 2 === 0 && table.find(encodeName(n), 0, 4)) table.remove();
  expect(numbers.filter((n) => table.find(encodeName(n), 0, 4) !== (n % 2 === 1))).toEqual([]);
});

test('a table lists its names in the order of their bytes', async () => {
  const names = fc.uniqueArray(fc.string({ unit: fc.constantFrom(...'\0ab\xff'), maxLength: 6 }), { size: 'large' });
  const property = fc.property(names, (added) => {
    const table = new NameTable(NameSlot.Bytes);
    table.tree.open(new Buf(Buffer.alloc(TreeRoot.Bytes)), 0);
    for (const name of added) table.add(Buf.of(name), 0, name.length);
    const listed: string[] = [];
    table.forEachByName(() => listed.push(table.nameBuf.getText(table.nameStart, table.nameSize)));
    expect(listed).toEqual(added.toSorted());
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});
