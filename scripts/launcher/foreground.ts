/** Runs the launcher in this process, until Ctrl-C. */
import { createConsoleReporter } from '../admin/reporter.ts';
import { Launcher } from './launcher.ts';
import type { ClusterPlan } from './plan.ts';

const PARENT_POLL_MS = 250;

export async function runInForeground(plan: ClusterPlan): Promise<void> {
  const launcher = new Launcher(plan, createConsoleReporter());
  // Users treat `npm start` as the launcher, but npm cannot forward SIGKILL, so poll for the parent's exit.
  if (process.env.npm_lifecycle_event === 'start') {
    const npmPid = process.ppid;
    setInterval(() => process.ppid !== npmPid && launcher.stop(), PARENT_POLL_MS).unref();
  }
  await launcher.run(({ report }) => console.log(`${report}\nStop it:       Ctrl-C`));
}
