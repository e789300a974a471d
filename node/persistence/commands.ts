/** SAVE, BGSAVE, BGREWRITEAOF and LASTSAVE. */

import { type Command, defineCommand } from '../execution/command.ts';
import { ReplyError, SYNTAX_ERROR } from '../protocol/errors.ts';
import type { Persistence } from './persistence.ts';

const ALREADY_SAVING = new ReplyError('ERR Background save already in progress');
export const SAVE_FAILED = new ReplyError('ERR The snapshot could not be saved; the server log has the cause');

export function createPersistenceCommands(persistence: Persistence): Command[] {
  const { saveJob, rewriteJob } = persistence;
  return [
    defineCommand({
      name: 'SAVE',
      summary: 'Writes a snapshot to disk and replies when it is complete. Other clients are served meanwhile.',
      arity: 1,
      flags: ['admin', 'noscript', 'no_async_loading', 'no_multi'],
      run({ client, reply }) {
        if (saveJob.isRunning) throw ALREADY_SAVING;
        client.waitFor(persistence.save(), (isSaved) => {
          if (!isSaved) throw SAVE_FAILED;
          reply.ok();
        });
      },
    }),
    defineCommand({
      name: 'BGSAVE',
      summary: 'Starts writing a snapshot to disk, or cancels that.',
      syntax: '[SCHEDULE | CANCEL]',
      arity: -1,
      flags: ['admin', 'noscript', 'no_async_loading'],
      run({ args, canSuspend, reply }) {
        const option = args.count > 1 ? args.getKeyword(1) : 'SCHEDULE';
        if (args.count > 2 || (option !== 'SCHEDULE' && option !== 'CANCEL')) throw SYNTAX_ERROR;
        if (option === 'CANCEL') {
          if (!saveJob.isRunning)
            throw new ReplyError('ERR Background saving is currently not in progress or scheduled');
          void saveJob.cancel();
          return reply.status('Background saving cancelled');
        }
        if (saveJob.isRunning) throw ALREADY_SAVING;
        void persistence.save();
        reply.status(`Background saving ${canSuspend ? 'started' : 'scheduled'}`);
      },
    }),
    defineCommand({
      name: 'BGREWRITEAOF',
      summary: 'Starts replacing the AOF by a snapshot and the writes that follow it.',
      arity: 1,
      flags: ['admin', 'noscript', 'no_async_loading'],
      run({ canSuspend, reply }) {
        if (rewriteJob.isRunning) throw new ReplyError('ERR Background append only file rewriting already in progress');
        void persistence.rewrite();
        reply.status(`Background append only file rewriting ${canSuspend ? 'started' : 'scheduled'}`);
      },
    }),
    defineCommand({
      name: 'LASTSAVE',
      summary: 'Replies with the Unix time of the last snapshot, or of the start if there has been none.',
      arity: 1,
      flags: ['loading', 'stale', 'fast'],
      acl: ['admin', 'dangerous'],
      tips: ['nondeterministic_output'],
      run: ({ reply }) => reply.integer(Math.floor(persistence.savedAtMs / 1000)),
    }),
  ];
}
