/** Commands that only simulated nodes have. Each stands for a command that computes for a given virtual time. */
import { defineCommand } from '../../../node/execution/command.ts';
import type { FeatureContext } from '../../../node/execution/feature-context.ts';
import { reportProgress, STEPS_PER_NOTIFICATION } from '../../../node/protocol/progress.ts';
import type { SimulatedProcess } from '../platform/process.ts';

const PROGRESS_INTERVAL_MS = 10;

export function registerDelayCommands({ commands }: FeatureContext, process: SimulatedProcess): void {
  const defineDelayCommand = (name: string, isWrite: boolean) =>
    defineCommand({
      name,
      summary: 'Blocks the event loop, and reports progress meanwhile.',
      syntax: 'milliseconds',
      arity: 2,
      flags: isWrite ? ['write'] : [],
      run({ args, effects, reply }) {
        for (let elapsedMs = 0; elapsedMs < args.getInt(1); elapsedMs += PROGRESS_INTERVAL_MS) {
          process.block(PROGRESS_INTERVAL_MS);
          reportProgress(STEPS_PER_NOTIFICATION);
        }
        // The replicas, and each replay of the AOF, then take as long.
        if (isWrite) effects.addVerbatim(args);
        reply.ok();
      },
    });
  commands.add('server', [defineDelayCommand('SLOW-READ', false), defineDelayCommand('SLOW-WRITE', true)]);
}
