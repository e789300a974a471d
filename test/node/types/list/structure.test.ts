/** Compares a list with an array, in both encodings, with compaction between steps and a check for leaks. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Entry } from '../../../../node/keyspace/entry.ts';
import { free, getAllocatedBytes, startCompactingSlabs, stopCompacting } from '../../../../node/memory/heap.ts';
import { Buf } from '../../../../node/protocol/bytes.ts';
import { ElementWriter } from '../../../../node/structures/listpack.ts';
import { forEachElement, getListLength, ListCursor } from '../../../../node/types/list/cursor.ts';
import { computeListLimits, ListEnd } from '../../../../node/types/list/layout.ts';
import {
  findElementIndex,
  insertAtIndex,
  pushToList,
  removeFromEnd,
  removeOccurrences,
  replaceAtIndex,
} from '../../../../node/types/list/list.ts';
import { listType } from '../../../../node/types/list/type.ts';

const TEXTS = ['', 'a', 'b', '7', '-70000', 'c'.repeat(70), 'd'.repeat(600), 'e'.repeat(3000), 'f'.repeat(9000)];

let limits = computeListLimits(-2);

const encodeElement = (text: string) => new ElementWriter().setText(Buf.of(text), 0, text.length);
const createList = () => new Entry().create(Buf.of('k'), 0, 1, listType.id, 0, false);

const step = fc.record({
  action: fc.constantFrom('push', 'push', 'drop', 'insert', 'set', 'remove', 'limit'),
  end: fc.constantFrom(ListEnd.Head, ListEnd.Tail),
  text: fc.constantFrom(...TEXTS),
  count: fc.integer({ min: 1, max: 20 }),
  position: fc.nat(),
});
type Step = typeof step extends fc.Arbitrary<infer Generated> ? Generated : never;

function applyStep(list: Entry, model: string[], { action, end, text, count, position }: Step): void {
  const isHead = end === ListEnd.Head;
  if (action === 'push' || model.length === 0) {
    for (let i = 0; i < count; i++) {
      const pushed = i % 3 === 0 ? text : TEXTS[(position + i) % 6];
      pushToList(list, limits, end, encodeElement(pushed));
      model.splice(isHead ? 0 : model.length, 0, pushed);
    }
  } else if (action === 'drop') {
    const dropped = 1 + (position % model.length);
    removeFromEnd(list, limits, end, dropped);
    model.splice(isHead ? 0 : -dropped, dropped);
  } else if (action === 'insert') {
    insertAtIndex(list, limits, position % (model.length + 1), encodeElement(text));
    model.splice(position % (model.length + 1), 0, text);
  } else if (action === 'set') {
    replaceAtIndex(list, limits, position % model.length, encodeElement(text));
    model[position % model.length] = text;
  } else if (action === 'remove') {
    expect(findElementIndex(list, encodeElement(text))).toBe(model.indexOf(text));
    let removed = 0;
    for (; removed < count && model.includes(text); removed++) {
      model.splice(isHead ? model.indexOf(text) : model.lastIndexOf(text), 1);
    }
    expect(removeOccurrences(list, limits, encodeElement(text), end, count)).toBe(removed);
  } else limits = computeListLimits([-2, -1, 1, 5, 30][position % 5]);
}

function expectSame(list: Entry, model: string[]): void {
  expect(getListLength(list)).toBe(model.length);
  if (model.length === 0) return expect([list.size, list.encoding]).toEqual([0, 0]);
  const texts: string[] = [];
  forEachElement(list, 0, model.length, (buf, start, size) => texts.push(buf.getText(start, size)));
  expect(texts.join()).toBe(model.join());
  const backwards = new ListCursor(list, model.length - 1);
  const seekMatchesIteration = model.every((_, i) => {
    const { offset } = backwards;
    backwards.previous();
    return new ListCursor(list, model.length - 1 - i).offset === offset;
  });
  expect(seekMatchesIteration).toBe(true);
}

function compact(list: Entry): void {
  startCompactingSlabs();
  list.relocate();
  for (let cursor = list.memoryMethods?.compact(list, 0) ?? 0; cursor !== 0;)
    cursor = list.memoryMethods?.compact(list, cursor) ?? 0;
  stopCompacting();
}

function release(list: Entry): void {
  Array.from(list.memoryMethods?.release(list) ?? []);
  free(list.record);
}

test.each([-2, -1, 1, 4, 16])('behaves as an array, starting from list-max-listpack-size %i', async (setting) => {
  const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    limits = computeListLimits(setting);
    const usedBefore = getAllocatedBytes();
    const list = createList();
    const model: string[] = [];
    for (const next of steps) {
      applyStep(list, model, next);
      compact(list);
      expectSame(list, model);
    }
    expect(getAllocatedBytes() - usedBefore).toBe(list.totalBytes);
    const copy = createList();
    list.memoryMethods?.copy(list, copy);
    release(list);
    if (copy.size > 0) expectSame(copy, model);
    release(copy);
    expect(getAllocatedBytes()).toBe(usedBefore);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a queue uses little more memory than its elements, after many pushes and pops', () => {
  limits = computeListLimits(-2);
  const list = createList();
  const job = encodeElement('sixteen-byte-job');
  for (let i = 0; i < 300_000; i++) {
    pushToList(list, limits, ListEnd.Tail, job);
    if (i >= 50_000) removeFromEnd(list, limits, ListEnd.Head, 1);
  }
  expect(list.totalBytes).toBeLessThan(50_000 * 18 * 1.04);
  release(list);
});
