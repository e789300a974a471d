/**
 * The background process of `slotkeep up --detach`. It receives the plan over IPC and replies with the startup result.
 */
import { disableInspectorSignal } from '../system/signals.ts';
import type { ProgressMessage, ResultMessage } from './detach.ts';
import { Launcher } from './launcher.ts';
import type { ClusterPlan } from './plan.ts';

disableInspectorSignal();
process.once('message', async (plan: ClusterPlan) => {
  const sendProgress = (message: ProgressMessage) => void (process.connected && process.send?.(message));
  const launcher = new Launcher(plan, {
    log: (line) => sendProgress({ line }),
    reportProgress: (...slots) => sendProgress({ slots }),
  });
  // Stop if the parent command is interrupted during startup, because the user would not know that a cluster is
  // running.
  const stopLauncher = () => launcher.stop();
  process.once('disconnect', stopLauncher);
  const sendResult = (result: ResultMessage) => {
    process.off('disconnect', stopLauncher);
    if (process.connected) process.send?.(result, () => process.disconnect?.());
  };
  try {
    await launcher.run(sendResult);
  } catch (error) {
    sendResult({ failure: (error as Error).message });
  }
  process.channel?.unref();
});
