/** Frees resources that would outlive this process. No handler runs after SIGKILL, so a separate process does it. */
import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { CLI_PATH } from '../../system/paths.ts';

export type CleanupTask = { processGroup: number } | { dir: string } | { proxyUrl: string };

/** One line of the reaper's stdin. A message without `task` cancels the task `id`. */
export interface ReaperMessage {
  id: number;
  task?: CleanupTask;
}

let reaper: Socket | undefined;
let nextId = 0;

function startReaper(): Socket {
  const main = join(dirname(CLI_PATH), 'chaos', 'harness', 'reaper-main.js');
  const child = spawn(process.execPath, [main], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  child.unref();
  return (child.stdin as Socket).unref();
}

function sendMessage(message: ReaperMessage): void {
  reaper ??= startReaper();
  reaper.write(`${JSON.stringify(message)}\n`);
}

/** Registers a task with the reaper. Call the returned function to cancel it once the resource has been freed. */
export function registerCleanupTask(task: CleanupTask): () => void {
  const id = nextId++;
  sendMessage({ id, task });
  return () => sendMessage({ id });
}
