/** Commands that allocate a lot at once, on a node whose allocator has nearly exhausted its addresses. */
import { beforeAll, expect, test, vi } from 'vitest';
import { Entry } from '../../../node/keyspace/entry.ts';
import { allocateRun, type Run } from '../../../node/memory/arenas.ts';
import { allocate, free, getAllocatedBytes, isNearlyFull } from '../../../node/memory/heap.ts';
import { MAX_CLASS_BYTES } from '../../../node/memory/size-classes.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';

/** While it is set, every slab gets this run of pages, so that a million slabs take no memory. */
const filler = vi.hoisted(() => ({ run: undefined as Run | undefined }));

vi.mock('../../../node/memory/arenas.ts', async (importOriginal) => {
  const original = await importOriginal<typeof import('../../../node/memory/arenas.ts')>();
  return { ...original, allocateRun: (pages: number) => filler.run ?? original.allocateRun(pages) };
});

/** The sources are small, and report this size: the check must reject them before it copies anything. */
const REPORTED_BYTES = 2 * 2 ** 30;
const OUT_OF_ADDRESSES = "-OOM the result would exceed the node's limit of 63 GiB of data\r\n";
const node = await openNode([], { scope: suiteScope() });

beforeAll(() => {
  vi.spyOn(Entry.prototype, 'totalBytes', 'get').mockImplementation(function (this: Entry) {
    return this.getKeyText().startsWith('huge') ? REPORTED_BYTES : 100;
  });
  const members = Array.from({ length: 1000 }, (_, index) => `member${index}`);
  node.call('SADD', 'huge-set', ...members);
  node.call('SADD', 'small-set', members[0]);
  node.call('ZADD', 'huge-zset', ...members.flatMap((member, index) => [index, member]));
  node.call('SETRANGE', 'megabyte', 1_000_000, 'x');
  // With the pattern "megabyt*", each element names that key.
  node.call('RPUSH', 'list', ...Array(1000).fill('e'));

  const reservedAddresses = Array.from({ length: 20 }, () => allocate(MAX_CLASS_BYTES + 1));
  const { arena, firstPage } = allocateRun(32);
  // Disposing the node closes every slab, and the shared run must not be freed once for each.
  filler.run = { arena: Object.assign(Object.create(arena), { freeRun() {} }), firstPage };
  while (!isNearlyFull()) allocate(MAX_CLASS_BYTES + 1);
  filler.run = undefined;
  for (const address of reservedAddresses) free(address);
});

test.each([
  'COPY huge-set result',
  'SUNION small-set huge-set',
  'SUNIONSTORE result small-set huge-set',
  'SDIFFSTORE result huge-set small-set',
  'SINTERSTORE result huge-set huge-set',
  'ZRANGESTORE result huge-zset 0 -1',
  'SORT list BY nosort GET megabyt* STORE result',
])('%s is rejected, and leaks no memory', (line) => {
  const initialBytes = getAllocatedBytes();
  expect(node.send(...line.split(' '))).toBe(OUT_OF_ADDRESSES);
  while (node.keyspace.reclaimer.isBusy) node.keyspace.reclaimer.freePending().next();
  expect([node.call('EXISTS', 'result'), getAllocatedBytes()]).toEqual([0, initialBytes]);
});

test.each([
  'COPY small-set result',
  'SINTERSTORE result huge-set small-set',
  'SDIFFSTORE result small-set missing',
  'ZRANGESTORE result huge-zset 0 0',
])('%s has a small result, and runs', (line) => {
  expect(node.call(...line.split(' '))).toBe(1);
  node.call('DEL', 'result');
});

test('the writes of a transaction are rejected once its earlier writes have used up the addresses', () => {
  node.call('MULTI');
  for (let index = 0; index < 100; index++) node.call('SETRANGE', `key${index}`, MAX_CLASS_BYTES, 'x');
  const reply = node.send('EXEC');
  expect(reply.startsWith(`*100\r\n:${MAX_CLASS_BYTES + 1}\r\n`)).toBe(true);
  expect(reply.endsWith(OUT_OF_ADDRESSES)).toBe(true);
});
