/** DEBUG RELOAD and DEBUG LOADAOF, which reload the data from its files. */

import type { Call } from '../execution/call.ts';
import type { CommandSpec } from '../execution/command.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { ReplyError } from '../protocol/errors.ts';
import { SAVE_FAILED } from './commands.ts';
import { describeFileError } from './file-error.ts';
import type { Persistence } from './persistence.ts';

export function createReloadCommands(
  { pauses, keyspace, platform }: FeatureContext,
  storage: Persistence,
): CommandSpec[] {
  const { history } = keyspace;

  function runReload({ client, canSuspend, reply }: Call, work: () => Promise<void>): void {
    if (!canSuspend) throw new ReplyError('ERR The data cannot be reloaded inside a transaction');
    if (storage.loading !== undefined) throw new ReplyError('ERR The data is being loaded');
    if (!history.current.isOwn) throw new ReplyError('ERR The data of a replica cannot be reloaded');
    const pause = pauses.begin('reload', 'all');
    const reloading = work().catch((error: Error) => {
      throw error instanceof ReplyError
        ? error
        : new ReplyError(`ERR ${describeFileError(error, platform.workingDirectory)}`);
    });
    client.waitFor(
      reloading.finally(() => pause.end()),
      () => reply.ok(),
    );
  }

  /**
   * The data may differ from the replication log after a reload, so replicas need a full sync and the AOF a rewrite.
   */
  async function resetHistory(): Promise<void> {
    history.reset();
    if (storage.isLogging && !(await storage.rewrite())) throw new Error('the AOF could not be rewritten');
  }

  return [
    {
      name: 'RELOAD',
      summary: 'Saves a snapshot, unless told not to, and replaces the data by that of the RDB file.',
      syntax: '[NOSAVE]',
      arity: -2,
      run(call) {
        const shouldSave = call.args.count === 2;
        if (!shouldSave && !(call.args.count === 3 && call.args.is(2, 'NOSAVE'))) {
          throw new ReplyError('ERR DEBUG RELOAD only supports the NOSAVE option.');
        }
        runReload(call, async () => {
          if (shouldSave && !(await storage.save())) throw SAVE_FAILED;
          await storage.saveJob.cancel();
          await storage.reloadRdb();
          if (!shouldSave) await resetHistory();
        });
      },
    },
    {
      name: 'LOADAOF',
      summary: 'Replaces the data by that of the AOF.',
      arity: 2,
      run: (call) =>
        runReload(call, async () => {
          await storage.saveJob.cancel();
          await storage.reloadAof();
          if (!storage.isLogging) await resetHistory();
        }),
    },
  ];
}
