/**
 * The reaper process. Its stdin closes when its parent exits for any reason, and it then runs the pending cleanup
 * tasks.
 */
import { createInterface } from 'node:readline';
import { removeTempDir } from '../../system/temp-dir.ts';
import type { CleanupTask, ReaperMessage } from './reaper.ts';

const tasks = new Map<number, CleanupTask>();
for await (const line of createInterface({ input: process.stdin })) {
  const { id, task } = JSON.parse(line) as ReaperMessage;
  if (task) tasks.set(id, task);
  else tasks.delete(id);
}

async function runTask(task: CleanupTask): Promise<void> {
  if ('processGroup' in task) process.kill(-task.processGroup, 'SIGKILL');
  else if ('dir' in task) removeTempDir(task.dir);
  else await fetch(task.proxyUrl, { method: 'DELETE', signal: AbortSignal.timeout(5000) });
}

// Run in reverse order, so that processes are killed before their directory is removed. A missing resource is ignored.
await Promise.allSettled([...tasks.values()].reverse().map(runTask));
