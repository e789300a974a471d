/** Each checker accepts valid histories, and reports the anomaly in small invalid ones. */
import { describe, expect, test } from 'vitest';
import { checkAppends, findLongestGapMs } from '../../../scripts/chaos/check/appends.ts';
import { checkCounter } from '../../../scripts/chaos/check/counter.ts';
import type { Call, Finding } from '../../../scripts/chaos/check/history.ts';
import { checkLock } from '../../../scripts/chaos/check/lock.ts';
import { checkQueue } from '../../../scripts/chaos/check/queue.ts';
import { checkRegister } from '../../../scripts/chaos/check/register.ts';
import { checkTransfers } from '../../../scripts/chaos/check/transfers.ts';

/** A line is "start-end op argument = result". A result of ? is unknown, and ! failed. */
function parseHistory(...lines: string[]): Call[] {
  return lines.map((line) => {
    const [, start, end, op, argument, result] = /^(\d+)-(\d+) (\S+) ?(.*?) = (.+)$/.exec(line) ?? [];
    const outcome = result === '?' ? 'unknown' : result === '!' ? 'failed' : 'done';
    const value = result === 'null' ? null : /^-?\d+$/.test(result) ? Number(result) : result;
    return { via: 'sdk', key: 'k', op, argument, outcome, result: value, startedAtMs: +start, endedAtMs: +end };
  });
}

const summarizeFindings = (findings: Finding[]) => findings.map(({ kind, count }) => `${count} ${kind}`).join(', ');

describe('appends', () => {
  test.each<[string, string[], string[], string]>([
    [
      'concurrent appends may apply in either order',
      ['0-5 append a = 2', '1-2 append b = 1', '3-4 length = 1'],
      ['b', 'a'],
      '',
    ],
    [
      'an append with an unknown outcome may or may not apply',
      ['0-1 append a = ?', '2-3 append b = ?', '4-5 append c = !'],
      ['b'],
      '',
    ],
    ['two appends are lost', ['0-1 append a = 1', '2-3 append b = 2', '4-5 append c = 3'], ['a'], '2 lost'],
    ['an append is applied twice', ['0-1 append a = ?'], ['a', 'a'], '1 extra'],
    ['a rejected append is applied', ['0-1 append a = !'], ['a'], '1 extra'],
    ['the list has a value that no client wrote', [], ['a'], '1 extra'],
    ['two values are at swapped indexes', ['0-3 append a = 1', '1-2 append b = 2'], ['b', 'a'], '2 stale'],
    ['a later append is applied first', ['0-1 append a = 2', '2-3 append b = 1'], ['b', 'a'], '1 stale'],
    ['a read misses an append', ['0-1 append a = 1', '2-3 length = 0', '4-5 length = 1'], ['a'], '1 stale'],
  ])('%s', (_, lines, list, expected) => {
    expect(summarizeFindings(checkAppends('k', parseHistory(...lines), list))).toBe(expected);
  });

  test('a finding has the offending calls', () => {
    const calls = parseHistory('0-1 append a = 1', '2-3 append b = 2');
    expect(checkAppends('k', calls, ['a'])[0].calls).toEqual([calls[1]]);
  });

  test('a lost write does not end a gap in service', () => {
    const calls = parseHistory('0-10 append a = 1', '20-50 append b = 2', '60-90 append c = 2');
    expect(findLongestGapMs(calls, ['a', 'c'], 100)).toBe(80);
    expect(findLongestGapMs(calls, ['a', 'c'], 200)).toBe(110);
  });
});

test.each<[string, string[], number, string]>([
  ['an unknown increment may count', ['0-1 increment = 1', '2-3 increment = ?', '4-5 read = 1'], 2, ''],
  ['an increment is lost', ['0-1 increment = 1', '2-3 increment = 2'], 1, '1 lost'],
  ['an unknown increment masks a loss', ['0-3 increment = 1', '1-2 increment = 1', '4-5 increment = ?'], 2, '1 lost'],
  ['an increment is counted twice', ['0-1 increment = ?', '2-3 increment = !'], 2, '1 extra'],
  [
    'a read returns a lower value than an earlier one',
    ['0-9 increment = 1', '1-2 read = 1', '3-4 read = 0'],
    1,
    '1 stale',
  ],
])('counter: %s', (_, lines, value, expected) => {
  expect(summarizeFindings(checkCounter('k', parseHistory(...lines), value))).toBe(expected);
});

test.each<[string, string[], string]>([
  [
    'a chain of swaps',
    ['0-1 write a = OK', '2-3 swap a b = a', '4-5 swap a c = b', '6-7 swap b d = b', '8-9 read = d'],
    '',
  ],
  ['an unknown swap is applied', ['0-1 write a = OK', '2-3 swap a b = ?', '4-5 read = a', '6-7 read = b'], ''],
  ['an unknown swap is not applied', ['0-1 write a = OK', '2-3 swap a b = ?', '4-5 swap a c = a', '6-7 read = c'], ''],
  ['a stale read', ['0-1 write a = OK', '2-3 write b = OK', '4-5 read = a'], '1 stale'],
  ['a lost swap', ['0-1 write a = OK', '2-3 swap a b = a', '4-5 read = a'], '1 stale'],
  ['a rejected write is visible', ['0-1 write a = !', '2-3 read = a'], '1 stale'],
  ['a swap that did not match is visible', ['0-1 write a = OK', '2-3 swap x b = a', '4-5 read = b'], '1 stale'],
  ['two swaps of one value succeed', ['0-1 write a = OK', '2-5 swap a b = a', '3-4 swap a c = a'], '1 lost'],
  [
    'a write is ordered between the read and the write of a swap',
    ['0-1 write a = OK', '2-7 swap a b = a', '3-4 write c = OK', '8-9 read = b'],
    '1 stale',
  ],
])('register: %s', (_, lines, expected) => {
  expect(summarizeFindings(checkRegister('k', parseHistory(...lines)))).toBe(expected);
});

test.each<[string, string[], string[], number[], string]>([
  ['a valid history', ['0-1 append 0 1 5 x = 1', '2-3 audit = 0'], ['0 1 5 x'], [-5, 5], ''],
  ['a reader sees a partial transfer', ['0-3 append 0 1 5 x = 1', '1-2 audit = -5'], ['0 1 5 x'], [-5, 5], '1 total'],
  ['a partial transfer is stored', ['0-1 append 0 1 5 x = ?'], [], [-5, 0], '1 total'],
  ['the total is correct but the balances are not', ['0-1 append 0 1 5 x = 1'], ['0 1 5 x'], [-10, 10], '2 total'],
  ['an entire transfer is lost', ['0-1 append 0 1 5 x = 1'], [], [0, 0], '1 lost'],
])('transfers: %s', (_, lines, ledger, balances, expected) => {
  expect(summarizeFindings(checkTransfers('k', parseHistory(...lines), ledger, balances))).toBe(expected);
});

test.each<[string, string[], string]>([
  ['holders do not overlap', ['0-1 acquire = 1', '2-3 acquire = null', '4-7 release 1 = ?', '5-6 acquire = 2'], ''],
  ['a lease expires', ['0-1 acquire = 1', '100-101 acquire = 2'], ''],
  ['a grant arrives after its lease', ['0-150 acquire = 1', '110-120 acquire = 2'], ''],
  ['two holders', ['0-1 acquire = 1', '2-3 acquire = 2', '4-5 release 1 = 1'], '1 lock'],
  ['a token decreases', ['0-1 acquire = 5', '2-3 release 5 = 1', '4-5 acquire = 4'], '1 lock'],
  ['a token is issued twice', ['0-150 acquire = 1', '110-120 acquire = 1'], '1 lock'],
])('lock: %s', (_, lines, expected) => {
  expect(summarizeFindings(checkLock('k', parseHistory(...lines), 100))).toBe(expected);
});

test.each<[string, string[], string]>([
  [
    'a job is redelivered until it is acknowledged',
    ['0-1 add a 20 = id', '20-21 take = a', '22-23 ack a = ?', '30-31 take = a'],
    '',
  ],
  ['a job with an unknown outcome need not be delivered', ['0-1 add a 0 = ?', '2-3 take = null'], ''],
  ['a job is never delivered', ['0-1 add a 0 = id', '2-3 take = null'], '1 lost'],
  ['a job is delivered early', ['0-1 add a 50 = id', '2-3 take = a'], '1 early'],
  ['a rejected job is delivered', ['0-1 add a 0 = !', '2-3 take = a'], '1 extra'],
  [
    'an acknowledged job is redelivered',
    ['0-1 add a 0 = id', '2-3 take = a', '4-5 ack a = 1', '6-7 take = a'],
    '1 extra',
  ],
])('queue: %s', (_, lines, expected) => {
  expect(summarizeFindings(checkQueue('k', parseHistory(...lines)))).toBe(expected);
});
