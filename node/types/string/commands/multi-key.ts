/** Commands that read or write several strings. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { prefetchRemainingKeys } from '../../../keyspace/prefetch.ts';
import { createArityError, ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { getBulkBytes, LARGE_REPLY_BYTES } from '../../../protocol/resp-writer.ts';
import { TIME_SYNTAX } from '../../shared/expiry.ts';
import { replyString } from './get.ts';
import { Option, StringOptions } from './options.ts';
import { SET_EVENT, setAndPropagate } from './set.ts';

const INVALID_NUMKEYS = new ReplyError('ERR invalid numkeys value or out of range');

/** Returns the size of MGET's reply for the keys from index `first` on. */
function measureValuesReply({ db, args, keyspace }: Call, first: number): number {
  let sizeBytes = 0;
  for (let index = first; index < args.count; index++) {
    const entry = db.peek(args, index);
    sizeBytes += getBulkBytes(entry?.isString ? entry : undefined);
    if (entry !== undefined) keyspace.returnEntry(entry);
  }
  return sizeBytes;
}

const mget = defineCommand({
  name: 'MGET',
  summary: 'Replies with the values of keys, and with null for each that holds no string.',
  syntax: 'key [key ...]',
  arity: -2,
  flags: ['readonly', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: -1, flags: ['RO', 'access'] }],
  tips: ['request_policy:multi_shard'],
  run(call) {
    const { db, args, reply, keyspace } = call;
    let isMeasured = false;
    reply.array(args.count - 1);
    for (let index = 1; index < args.count; index++) {
      if (reply.size > LARGE_REPLY_BYTES && !isMeasured) {
        reply.ensureCapacity(measureValuesReply(call, index));
        isMeasured = true;
      }
      prefetchRemainingKeys(db.store, args, index, 1);
      const entry = db.find(args, index);
      replyString(reply, entry?.isString ? entry : undefined);
      if (entry !== undefined) keyspace.returnEntry(entry);
    }
  },
});

function setPairs({ db, args, keyspace }: Call): void {
  for (let index = 1; index < args.count; index += 2) {
    prefetchRemainingKeys(db.store, args, index, 2);
    const entry = db.setString(args, index, db.findForWrite(args, index), index + 1, undefined);
    db.signalModified(entry, SET_EVENT);
    keyspace.returnEntry(entry);
  }
}

/** Returns true if every key of the pairs from `first` up to `end` has the `expected` state. */
function areAllKeys(
  expected: 'present' | 'missing',
  { db, args, keyspace }: Call,
  first: number,
  end: number,
): boolean {
  for (let index = first; index < end; index += 2) {
    prefetchRemainingKeys(db.store, args, index, 2);
    const entry = db.findForWrite(args, index);
    if (entry !== undefined) keyspace.returnEntry(entry);
    if ((entry !== undefined) !== (expected === 'present')) return false;
  }
  return true;
}

const mset = defineCommand({
  name: 'MSET',
  summary: 'Sets each key to a string.',
  syntax: 'key value [key value ...]',
  arity: -3,
  flags: ['write', 'denyoom'],
  isQuick: true,
  acl: ['string'],
  keys: [{ first: 1, last: -1, step: 2, flags: ['OW', 'update'] }],
  tips: ['request_policy:multi_shard', 'response_policy:all_succeeded'],
  run(call) {
    if (call.args.count % 2 === 0) throw createArityError('mset');
    setPairs(call);
    call.reply.ok();
  },
});

const msetnx = defineCommand({
  name: 'MSETNX',
  summary: 'Creates string keys, or none of them if one exists.',
  syntax: 'key value [key value ...]',
  arity: -3,
  flags: ['write', 'denyoom'],
  acl: ['string'],
  keys: [{ first: 1, last: -1, step: 2, flags: ['OW', 'insert'] }],
  run(call) {
    const { args, reply } = call;
    if (args.count % 2 === 0) throw createArityError('msetnx');
    if (!areAllKeys('missing', call, 1, args.count)) return reply.integer(0);
    setPairs(call);
    reply.integer(1);
  },
});

const options = new StringOptions(Option.Nx | Option.Xx | Option.KeepTtl);

const msetex = defineCommand({
  name: 'MSETEX',
  summary: 'Sets each key to a string, with one condition and one expiry time.',
  syntax: `numkeys key value [key value ...] [NX | XX] [${TIME_SYNTAX} | KEEPTTL]`,
  arity: -4,
  flags: ['write', 'denyoom'],
  acl: ['string'],
  keys: [{ countIndex: 1, step: 2, flags: ['OW', 'update'] }],
  tips: ['request_policy:multi_shard', 'response_policy:all_succeeded'],
  run(call) {
    const { db, args, reply, keyspace } = call;
    const end = 2 + 2 * args.getIntInRange(1, 1, 2 ** 31 - 1, INVALID_NUMKEYS);
    if (end > args.count) throw SYNTAX_ERROR;
    options.parse(args, end);
    const expiresAtMs = options.getExpiryTime(args, keyspace.unit.nowMs);
    if (options.has(Option.Conditions) && !areAllKeys(options.has(Option.Xx) ? 'present' : 'missing', call, 2, end)) {
      return reply.integer(0);
    }
    for (let index = 2; index < end; index += 2) {
      prefetchRemainingKeys(db.store, args, index, 2);
      const old = db.findForWrite(args, index);
      keyspace.returnEntry(setAndPropagate(call, index, index + 1, old, expiresAtMs, options.has(Option.KeepTtl)));
    }
    reply.integer(1);
  },
});

export const multiKeyCommands = [mget, mset, msetnx, msetex];
