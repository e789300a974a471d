/** Tracks the processes and directories of a trial, so that they are removed even if the benchmark is interrupted. */
import { ManagedProcess } from '../system/managed-process.ts';
import { createTempDir, removeTempDir } from '../system/temp-dir.ts';

const processes = new Set<ManagedProcess>();
const directories = new Set<string>();

export function startProcess(command: string[], cwd?: string): ManagedProcess {
  const child = new ManagedProcess(command, { cwd });
  processes.add(child);
  void child.exited.then(() => processes.delete(child));
  return child;
}

export async function withTempDir<T>(work: (dir: string) => Promise<T>): Promise<T> {
  const dir = createTempDir('bench');
  directories.add(dir);
  try {
    return await work(dir);
  } finally {
    directories.delete(dir);
    removeTempDir(dir);
  }
}

export function cleanUpOnSignals(): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.once(signal, () => {
      for (const child of processes) child.sendSignal('SIGKILL');
      for (const dir of directories) removeTempDir(dir);
      process.kill(process.pid, signal);
    });
  }
}
