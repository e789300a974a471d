/** Each command whose time grows with its data reports progress; otherwise its cluster would treat the node as hung. */
import { beforeAll, expect, test } from 'vitest';
import { STEPS_PER_NOTIFICATION } from '../../../node/protocol/progress.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';

const MIN_NOTIFICATION_COUNT = 4;
const ELEMENT_COUNT = 2 * MIN_NOTIFICATION_COUNT * STEPS_PER_NOTIFICATION;
const node = await openNode([], { scope: suiteScope() });

function countNotifications(run: () => void): number {
  let count = 0;
  node.keyspace.onProgress = () => count++;
  node.keyspace.activate();
  run();
  return count;
}

beforeAll(() => {
  for (let index = 1; index <= ELEMENT_COUNT; index++) {
    node.call('SET', `key:${index}`, index);
    node.call('RPUSH', 'list', index);
    node.call('SADD', 'set', `member:${index}`);
    node.call('HSET', 'hash', index, index);
    node.call('GEOADD', 'zset', index / 1000, 0, index);
    node.call('XADD', 'stream', index, 'field', index);
  }
  node.call('XGROUP', 'CREATE', 'stream', 'group', 0);
  node.call('XREADGROUP', 'GROUP', 'group', 'consumer', 'STREAMS', 'stream', '>');
  node.call('SETRANGE', 'bitmap', 64 * ELEMENT_COUNT, 'x');
  node.call('SET', 'text', 'abc'.repeat(1000));
});

test.each([
  'KEYS nothing*',
  'SCAN 0 COUNT 1000000',
  'LRANGE list 0 -1',
  'LPOS list nothing',
  'LREM list 0 nothing',
  'LINSERT list BEFORE nothing x',
  'SORT list',
  'SMEMBERS set',
  'SUNIONSTORE result set set',
  'SINTERCARD 1 set',
  'SDIFF set nothing',
  'SRANDMEMBER set -100000',
  'HGETALL hash',
  'ZRANGE zset 0 -1',
  'ZRANGESTORE result zset 0 -1',
  'ZUNIONSTORE result 2 zset set',
  'ZINTERCARD 1 zset',
  'GEOSEARCH zset FROMLONLAT 0 0 BYRADIUS 10000 km',
  'XRANGE stream - +',
  'XPENDING stream group IDLE 1000000000 - + 1',
  'DUMP bitmap',
  'BITCOUNT bitmap',
  'BITOP XOR result bitmap bitmap',
  'LCS text text LEN',
  ...['set', 'hash', 'zset', 'stream'].flatMap((key) => [`COPY ${key} result REPLACE`, `DUMP ${key}`]),
  'ZREMRANGEBYRANK zset 0 -2',
])('%s reports progress', (command) => {
  expect(countNotifications(() => node.call(...command.split(' ')))).toBeGreaterThanOrEqual(MIN_NOTIFICATION_COUNT);
});

test.each(['set', 'hash', 'stream'])('RESTORE of a %s reports progress', (key) => {
  const payload = node.call<string>('DUMP', key);

  const count = countNotifications(() => node.call('RESTORE', 'result', 0, payload, 'REPLACE'));

  expect(count).toBeGreaterThanOrEqual(MIN_NOTIFICATION_COUNT);
});

test('a transaction of commands without keys reports progress', () => {
  node.call('MULTI');
  for (let index = 0; index < ELEMENT_COUNT; index++) node.call('DBSIZE');

  expect(countNotifications(() => node.call('EXEC'))).toBeGreaterThanOrEqual(MIN_NOTIFICATION_COUNT);
});
