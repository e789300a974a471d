/** Replies at and past 2 GB. Their buffers are never touched, so they take no memory. */
import { setImmediate } from 'node:timers/promises';
import { beforeEach, expect, test, vi } from 'vitest';
import { Client } from '../../../node/execution/client.ts';
import { getAllocatedBytes } from '../../../node/memory/heap.ts';
import { Args } from '../../../node/protocol/args.ts';
import { MAX_BUFFER_BYTES } from '../../../node/protocol/buffer-pool.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { LARGE_REPLY_BYTES } from '../../../node/protocol/resp-writer.ts';
import { type InProcessNode, openNode } from '../../support/in-process-node.ts';

const TOO_LARGE = '-ERR the reply would be larger than 2 GB\r\n';
const VALUE = 'v'.repeat(2 ** 20);
const BULK = `$1048576\r\n${VALUE}\r\n`;

let node: InProcessNode;
let client: Client;

beforeEach(async () => {
  node = await openNode();
  client = new Client(node.keyspace, node.stats);
  node.send('SET', 'string', VALUE);
  node.send('HSET', 'hash', 'f', VALUE);
  node.send('HSET', 'names', VALUE, 1);
  node.send('SADD', 'set', VALUE);
  node.send('ZADD', 'zset', 1, VALUE);
  node.send('RPUSH', 'list', 'string');
});

function run(...args: string[]): string {
  const start = client.reply.size;
  client.call.args = Args.from(args);
  node.executor.dispatch(client, node.commands.find(client.call.args));
  return client.reply.buf.getText(start, client.reply.size - start);
}

/** Simulates a reply that has already grown to within `freeBytes` of the limit. */
function fillReplyBuffer(freeBytes: number): void {
  client.reply.buf = Buf.allocate(MAX_BUFFER_BYTES);
  client.reply.size = MAX_BUFFER_BYTES - freeBytes;
}

const repeatArgs = (count: number, ...args: string[]) => Array.from({ length: count }, () => args).flat();

const REPEATING: [string, (count: number) => string[]][] = [
  ['MGET', (count) => repeatArgs(count, 'string')],
  ['HMGET', (count) => ['hash', ...repeatArgs(count, 'f')]],
  ['HGETEX', (count) => ['hash', 'FIELDS', `${count}`, ...repeatArgs(count, 'f')]],
  ['SRANDMEMBER', (count) => ['set', `${-count}`]],
  ['HRANDFIELD', (count) => ['names', `${-count}`]],
  ['ZRANDMEMBER', (count) => ['zset', `${-count}`]],
  ['SORT', (count) => ['list', 'ALPHA', ...repeatArgs(count, 'GET', '*')]],
];

test.each(REPEATING)('%s rejects a reply past 2 GB without building it', (name, buildArgs) => {
  expect(run(name, ...buildArgs(2048))).toBe(TOO_LARGE);
  expect(client.reply.buf.size).toBeLessThanOrEqual(2 * LARGE_REPLY_BYTES);
});

test.each(REPEATING)('%s returns a reply that just fits', (name, buildArgs) => {
  fillReplyBuffer(3 * BULK.length + 32);
  // Compared with ===, because a diff from `toBe` would take minutes.
  expect(run(name, ...buildArgs(3)) === `*3\r\n${BULK.repeat(3)}`).toBe(true);
});

test.each([
  ['MGET', repeatArgs(20, 'string'), 20],
  ['SORT', ['list', 'ALPHA', ...repeatArgs(20, 'GET', '*')], 21],
])('measuring the reply of %s does not count as another keyspace hit', (name, args, hits) => {
  const before = node.keyspace.stats.hits;
  expect(run(name, ...args) === `*20\r\n${BULK.repeat(20)}`).toBe(true);
  expect(node.keyspace.stats.hits - before).toBe(hits);
});

test('SORT stores at most 1 GiB, and frees the partial result', async () => {
  const sortAndStore = (count: number) =>
    run('SORT', 'list', 'ALPHA', ...repeatArgs(count, 'GET', '*'), 'STORE', 'result');
  expect(sortAndStore(20)).toBe(':20\r\n');
  const before = getAllocatedBytes();
  expect(sortAndStore(1024)).toBe('-ERR SORT stores at most 1 GiB\r\n');
  expect(run('LLEN', 'result')).toBe(':20\r\n');
  while (node.keyspace.reclaimer.isBusy) await setImmediate();
  expect(getAllocatedBytes()).toBe(before);
});

test('a transaction whose reply exceeds the limit runs to its end, and replies with an error', () => {
  run('SET', 'small', 'v'.repeat(1000));
  run('MULTI');
  run('INCR', 'n');
  for (let i = 0; i < 2000; i++) run('GET', 'small');
  run('INCR', 'n');
  fillReplyBuffer(2 ** 20);
  expect(run('EXEC')).toBe('-ERR the transaction ran, but its reply would be larger than 2 GB\r\n');
  client.reply.clear();
  run('MULTI');
  run('GET', 'n');
  expect(run('EXEC')).toBe('*1\r\n$1\r\n2\r\n');
});

test.each([
  ['GETDEL string', 'string'],
  ['SET string other GET', 'string'],
  ['HGETDEL hash FIELDS 1 f', 'hash'],
  ['SPOP set', 'set'],
  ['ZPOPMIN zset', 'zset'],
  ['LPOP long', 'long'],
  ['LMOVE long list LEFT LEFT', 'long'],
])('%s changes nothing if its reply does not fit', (command, key) => {
  node.send('RPUSH', 'long', VALUE);
  const before = node.send('DUMP', key);
  fillReplyBuffer(VALUE.length);
  expect(run(...command.split(' '))).toBe(TOO_LARGE);
  expect(node.send('DUMP', key) === before).toBe(true);
});

test('a transaction whose effects far exceed its own size continues with its reads only', () => {
  const { log } = node.keyspace;
  const { effects } = node.keyspace.unit;
  log.addReader({ offset: log.head, wake() {} });
  for (const line of ['MULTI', 'SPOP set', 'DEL string', 'EXISTS string']) run(...line.split(' '));
  vi.spyOn(effects, 'sizeBytes', 'get').mockImplementation(() => (effects.isEmpty ? 0 : 600 * 2 ** 20));
  expect(run('EXEC').replace(BULK, '')).toBe(
    '*3\r\n-ERR the writes of this transaction exceed its own size by 512 MB\r\n:1\r\n',
  );
});
