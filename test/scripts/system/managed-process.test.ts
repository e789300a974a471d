import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ManagedProcess, type ProcessOptions } from '../../../scripts/system/managed-process.ts';
import { TimeoutError } from '../../../scripts/system/wait-until.ts';
import { createTestDir, testScope } from '../../support/scope.ts';

function startScript(source: string, options?: ProcessOptions): ManagedProcess {
  const child = new ManagedProcess([process.execPath, '--eval', source], options);
  testScope(() => child.kill());
  return child;
}

test('a process that exits before it is ready yields its exit code and output', async () => {
  const child = startScript("console.error('first\\nlast'); process.exitCode = 3", { hasIpcChannel: true });
  expect(await child.waitForMessage()).toBe(false);
  expect(await child.waitUntilReady(() => true, {})).toBeUndefined();
  expect([await child.exited, child.isRunning, child.readLastLines()]).toEqual([3, false, 'last']);
});

test('a running process that never becomes ready times out, and reports the signal that kills it', async () => {
  const child = startScript('process.stdin.resume()', { hasStdin: true });
  await expect(child.waitUntilReady(() => false, { timeoutMs: 10 })).rejects.toThrow(TimeoutError);
  await child.kill('SIGTERM');
  expect(await child.exited).toBe('SIGTERM');
});

test('output is appended to logPath, and closing the IPC channel ends the process', async () => {
  const logPath = join(createTestDir(), 'log');
  writeFileSync(logPath, 'earlier\n');
  const source = "process.on('disconnect', () => console.log('closed')).send('ready')";
  const child = startScript(source, { logPath, hasIpcChannel: true });
  expect(await child.waitForMessage()).toBe(true);
  child.closeIpcChannel();
  expect(await child.exited).toBe(0);
  expect([child.readOutput(), readFileSync(logPath, 'utf8')]).toEqual(['closed\n', 'earlier\nclosed\n']);
});

test('a missing program counts as exited, with the spawn error as its output', async () => {
  const child = new ManagedProcess([join(createTestDir(), 'missing')], { hasProcessGroup: true });
  child.signalGroup('SIGKILL');
  await child.kill();
  expect([child.isSpawned, child.readOutput()]).toEqual([false, expect.stringContaining('ENOENT')]);
});
