/**
 * A node that runs as a child of the launcher. It shuts down when its IPC channel closes, so it cannot outlive the
 * launcher.
 */
import { join } from 'node:path';
import { formatExitStatus, ManagedProcess } from '../system/managed-process.ts';
import { CLI_COMMAND } from '../system/paths.ts';
import { UserError } from '../terminal/user-error.ts';
import { LOG_FILE, type NodePlan } from './plan.ts';

export interface LocalNode {
  readonly port: number;
  readonly dir: string;
  readonly logPath: string;
  readonly process: ManagedProcess;
}

export function spawnNode({ port, dir, flags }: NodePlan): LocalNode {
  const logPath = join(dir, LOG_FILE);
  // The process group keeps Ctrl-C from the node, which would treat SIGINT as its own departure and start a failover.
  const options = { logPath, hasIpcChannel: true, hasProcessGroup: true };
  return { port, dir, logPath, process: new ManagedProcess([...CLI_COMMAND, 'server', ...flags], options) };
}

/** Waits without a timeout. Rejects with the node's last log line if it exits first. */
export async function waitUntilListening({ port, logPath, process }: LocalNode): Promise<void> {
  if (await process.waitForMessage()) return;
  const cause = process.readLastLines() || formatExitStatus(await process.exited);
  throw new UserError(`The node on port ${port} did not start: ${cause} (log: ${logPath})`);
}

/** Starts a graceful shutdown. */
export function stopNode({ process }: LocalNode): void {
  process.closeIpcChannel();
  // A node that the user paused to test a failover must resume to see the closed channel.
  process.sendSignal('SIGCONT');
}
