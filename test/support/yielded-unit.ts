/** Keeps an execution unit open across event loop iterations, as a slow script does. */
import { Client } from '../../node/execution/client.ts';
import { defineCommand } from '../../node/execution/command.ts';
import type { FeatureContext } from '../../node/execution/feature-context.ts';
import { Args } from '../../node/protocol/args.ts';

/** Returns a function that lets the unit finish, and resolves once it is logged. */
export function startYieldedUnit({ executor, keyspace, stats }: FeatureContext): () => Promise<void> {
  let isDone = false;
  const command = defineCommand({
    name: 'YIELD',
    summary: 'Yields until the test lets it finish.',
    arity: 1,
    run(call) {
      call.continuation = (function* () {
        while (!isDone) yield;
        call.reply.ok();
      })();
    },
  });
  const client = new Client(keyspace, stats);
  client.call.args = Args.of('YIELD');
  executor.dispatch(client, command);
  return () => {
    isDone = true;
    return executor.runBetweenUnits(() => {});
  };
}
