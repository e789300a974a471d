/** Runs the launcher in a background process, and returns once that has started the cluster. */
import { fork } from 'node:child_process';
import { join } from 'node:path';
import { createConsoleReporter } from '../admin/reporter.ts';
import { UserError } from '../terminal/user-error.ts';
import type { StartResult } from './launcher.ts';
import { type ClusterPlan, formatDownCommand } from './plan.ts';

export type ResultMessage = StartResult | { failure: string };
/** A progress report from the background launcher. */
export type ProgressMessage = { line: string } | { slots: [done: number, total: number] };

export async function runDetached(plan: ClusterPlan): Promise<void> {
  const child = fork(join(import.meta.dirname, 'detached-main.js'), { detached: true, stdio: 'ignore' });
  child.send(plan);
  const reporter = createConsoleReporter();
  const result = await new Promise<ResultMessage>((resolve) => {
    child.on('message', (message: ProgressMessage | ResultMessage) => {
      if ('line' in message) reporter.log(message.line);
      else if ('slots' in message) reporter.reportProgress(...message.slots);
      else resolve(message);
    });
    child.once('disconnect', () => resolve({ failure: 'The launcher was stopped before the cluster was ready.' }));
  });
  if ('failure' in result) throw new UserError(result.failure);
  child.unref();
  console.log(`${result.report}\nStop it:       ${formatDownCommand(plan)}`);
  if (!result.isServing) process.exitCode = 1;
}
