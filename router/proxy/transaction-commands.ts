/** The handlers of MULTI, EXEC, DISCARD, WATCH and UNWATCH. */
import type { Args } from '../../node/protocol/args.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { Transaction } from '../core/index.ts';
import { OK, type ReplyCallback } from './reply-queue.ts';
import { MAX_SHARED_BYTES, type Session } from './session.ts';

export function runMulti(session: Session): ReplyCallback {
  if (session.transaction !== undefined) throw new ReplyError('ERR MULTI calls can not be nested');
  session.transaction = new Transaction(session.context.backend);
  session.isDirtyExec = false;
  return OK;
}

export function runWatch(session: Session, args: Args): undefined {
  if (session.transaction !== undefined) throw new ReplyError('ERR WATCH inside MULTI is not allowed');
  session.client.isDraining = true;
  session.useDedicatedRouter().watch(session.client.replies.addPending(), args);
}

function endTransaction(session: Session, name: string): Transaction {
  const { transaction } = session;
  if (transaction === undefined) throw new ReplyError(`ERR ${name} without MULTI`);
  session.transaction = undefined;
  return transaction;
}

export function runUnwatch(session: Session): ReplyCallback {
  session.router.connection.unwatch();
  return OK;
}

export function runExec(session: Session, args: Args): undefined {
  const transaction = endTransaction(session, 'EXEC');
  const { client } = session;
  if (session.isDirtyExec) {
    runUnwatch(session);
    throw new ReplyError('EXECABORT Transaction discarded because of previous errors.');
  }
  transaction.setExec(args);
  const isLarge = transaction.sizeBytes > MAX_SHARED_BYTES;
  const router = isLarge ? session.useDedicatedRouter() : session.router;
  if (isLarge || router.connection.watchedSlot !== undefined) client.isDraining = true;
  router.execute(client.replies.addPending(transaction.sizeBytes), transaction, session.cachingCommand);
  session.cachingCommand = undefined;
}

export function runDiscard(session: Session): ReplyCallback {
  endTransaction(session, 'DISCARD');
  return runUnwatch(session);
}

/** Returns true if the transaction, with the EXEC in `args`, is small enough for a shared connection. */
export function canPipelineExec({ transaction }: Session, args: Args): boolean {
  return (transaction?.sizeBytes ?? 0) + args.rawSize <= MAX_SHARED_BYTES;
}

/** As on a server, an EXEC with the wrong number of arguments discards the transaction. */
export function abortExec(session: Session, error: ReplyError): ReplyError {
  if (session.transaction === undefined) return error;
  runDiscard(session);
  return new ReplyError(`EXECABORT Transaction discarded because of: ${error.message.replace(/^ERR /, '')}`);
}
