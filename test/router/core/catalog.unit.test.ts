/** How a server's description of a command and its entry in the policy table combine. */
import { expect, test } from 'vitest';
import { Args } from '../../../node/protocol/args.ts';
import { Catalog, UNKNOWN_COMMAND } from '../../../router/core/catalog.ts';
import { Routing } from '../../../router/core/command-policies.ts';
import { DEFAULT_COMMANDS } from '../../../router/core/default-commands.ts';

const catalog = new Catalog(DEFAULT_COMMANDS);
const parseLine = (line: string) => Args.from(line.split(' '));

test.each([
  ['get a', { routing: Routing.SingleNode, isIdempotent: true, isReadOnly: true }],
  ['SET a 1', { routing: Routing.SingleNode, isIdempotent: false }],
  ['MGET a b', { routing: Routing.Split }],
  ['FLUSHALL', { routing: Routing.AllShards, responsePolicy: 'all_succeeded' }],
  ['PING', { routing: Routing.SingleNode, isIdempotent: true }],
  ['INFO', { routing: Routing.AllShards, responsePolicy: 'merge_info' }],
  ['BLPOP a 0', { routing: Routing.Blocking, isPop: true, timeoutIndex: -1 }],
])('the server describes %s, and the policy table overrides it', (line, expected) => {
  expect(catalog.find(parseLine(line))).toMatchObject(expected);
});

test.each([
  ['CLIENT SETNAME a', { routing: Routing.Stateful, isAllowedOnSharedConnection: false }],
  ['CLIENT LIST', { routing: Routing.Stateful, isAllowedOnSharedConnection: true }],
  ['PUBSUB NUMSUB', { routing: Routing.PubSub, isIdempotent: true }],
  ['ACL LOAD', { routing: Routing.AllNodes, proxyAction: 'forward' }],
])('the subcommand %s inherits the policy of its container', (line, expected) => {
  expect(catalog.find(parseLine(line))).toMatchObject(expected);
});

test.each([
  ['BLPOP a 0', true],
  ['XREAD BLOCK 0 STREAMS a $', true],
  ['XREAD STREAMS a $', false],
  ['XREADGROUP GROUP BLOCK c STREAMS a >', false],
  ['LPOP a', false],
])('mayBlock of %s is %s', (line, expected) => {
  const args = parseLine(line);
  expect(catalog.find(args).mayBlock(args)).toBe(expected);
});

test('a command that the server does not list is UNKNOWN_COMMAND', () => {
  expect(catalog.find(parseLine('NOSUCH a'))).toBe(UNKNOWN_COMMAND);
});
