/** The effects of string and key commands in the change log: nothing that depends on the clock or on a condition. */
import { expect, test } from 'vitest';
import { captureLogEntries } from '../../support/in-process-node.ts';

test.each([
  ['SET k w', ['SET k w']],
  ['SET k w XX GET EX 5', ['SET k w PXAT 1005000']],
  ['SET k w IFEQ 1.5 KEEPTTL', ['SET k w KEEPTTL']],
  ['SET k w NX', []],
  ['SET k w PXAT 1', ['DEL k']],
  ['PSETEX k 5 w', ['SET k w PXAT 1000005']],
  ['GETSET k w', ['SET k w']],
  ['GETDEL k', ['DEL k']],
  ['DELIFEQ k 1.5', ['DEL k']],
  ['GETEX k', []],
  ['GETEX k EX 5', ['PEXPIREAT k 1005000']],
  ['GETEX k PERSIST', ['PERSIST k']],
  ['MSETEX 2 a 1 b 2 NX PX 5', ['MULTI', 'SET a 1 PXAT 1000005', 'SET b 2 PXAT 1000005', 'EXEC']],
  ['INCRBYFLOAT k 1', ['SET k 2.5 KEEPTTL']],
  ['EXPIRE k 5 LT', ['PEXPIREAT k 1005000']],
  ['EXPIRE k 0', ['DEL k']],
  ['RENAME k k', []],
  ['RENAME k other', ['RENAME k other']],
  ['MOVE k 1', ['MOVE k 1']],
  ['FLUSHDB', ['FLUSHDB']],
])('%s is logged as %j', async (command, logged) => {
  expect(await captureLogEntries(1_000_000, ['SET k 1.5 EX 100'], command)).toEqual(logged);
});
