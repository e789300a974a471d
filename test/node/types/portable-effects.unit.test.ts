/** Commands that another server or release could apply differently are logged in a form that all apply identically. */
import { expect, test } from 'vitest';
import { ReplyParser } from '../../../node/protocol/reply-parser.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';
import { encodePayload, encodeString } from '../codec/bytes.ts';

const node = await openNode([], { scope: suiteScope() });
node.keyspace.log.addReader({ offset: 0, wake() {} });

/** Returns the commands that `args` adds to the change log, without SELECT, MULTI and EXEC. */
function readLoggedCommands(...args: string[]): string[][] {
  const { log } = node.keyspace;
  const startOffset = log.head;
  node.call(...args);
  const parser = new ReplyParser();
  parser.feed(log.read(startOffset));
  const commands: string[][] = [];
  for (let command = parser.parseNext('latin1'); command !== undefined; command = parser.parseNext('latin1'))
    commands.push(command as string[]);
  return commands.filter(([name]) => !/^(SELECT|MULTI|EXEC)$/.test(name));
}

test.each([17, 81])('RESTORE of a payload of version %i is logged with one of version 11', (version) => {
  expect(readLoggedCommands('RESTORE', 'k', '0', encodePayload(0, encodeString('v'), version), 'REPLACE')).toEqual([
    ['RESTORE', 'k', '0', encodePayload(0, encodeString('v')), 'REPLACE'],
  ]);
});

test('ZINTERSTORE with 0 times infinity is logged as its result', () => {
  node.call('ZADD', 'finite', 5, 'm');
  node.call('ZADD', 'infinite', 'inf', 'm');
  node.call('SET', 'd', 'old');
  expect(readLoggedCommands(...'ZINTERSTORE d 2 finite infinite WEIGHTS 1 0'.split(' '))).toEqual([
    ['DEL', 'd'],
    ['ZADD', 'd', '5', 'm'],
  ]);
});
