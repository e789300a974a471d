/** The commands that count, list, sample and scan the fields of a hash. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Value } from '../../../structures/value.ts';
import { writeElements } from '../../shared/packed-reply.ts';
import { type Population, parseRandomCount, replyRandomMembers, sampleDistinct } from '../../shared/random-members.ts';
import { finishScan, parseCursor, parseScanOptions, replyEmptyScan, scanCollection } from '../../shared/scanning.ts';
import { HashEncoding, isPacked } from '../field-expiry.ts';
import { forEachField, getFieldCount, getFieldName, getRandomField, scanHash } from '../hash.ts';
import { countLiveFields, isFieldExpired } from '../lazy-expiry.ts';
import { findHash, writeName, writeValue } from './lookup.ts';

/** While at least one field in this many is unexpired, rejection sampling is faster than a scan. */
const MAX_MEAN_SAMPLE_ATTEMPTS = 64;

const hlen = defineCommand({
  name: 'HLEN',
  summary: 'Replies with the number of fields in a hash.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['hash'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run(call) {
    const hash = findHash(call);
    call.reply.integer(hash === undefined ? 0 : countLiveFields(call.keyspace, hash));
  },
});

function defineListing(name: string, summary: string, withNames: boolean, withValues: boolean): Command {
  return defineCommand({
    name,
    summary,
    syntax: 'key',
    arity: 2,
    isQuick: true,
    flags: ['readonly'],
    acl: ['hash'],
    tips: ['nondeterministic_output_order'],
    keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
    run(call) {
      const { keyspace, reply } = call;
      const hash = findHash(call);
      const count = hash === undefined ? 0 : countLiveFields(keyspace, hash);
      if (withNames && withValues) reply.map(count);
      else reply.array(count);
      if (hash === undefined) return;
      if (withNames && withValues && hash.encoding === HashEncoding.Packed) return writeElements(reply, hash);
      forEachField(hash, (field) => {
        if (isFieldExpired(keyspace, hash, field)) return;
        if (withNames) writeName(reply, hash, field);
        if (withValues) writeValue(reply, hash, field);
      });
    },
  });
}

function createPopulation({ db, keyspace, reply }: Call, hash: Value, withValues: boolean): Population {
  const size = countLiveFields(keyspace, hash);
  const pick = () => {
    let field = getRandomField(hash, db.random);
    while (isFieldExpired(keyspace, hash, field)) field = getRandomField(hash, db.random);
    return field;
  };
  return {
    random: db.random,
    size,
    forEach: (visit) => forEachField(hash, (field) => isFieldExpired(keyspace, hash, field) || visit(field)),
    pick: !isPacked(hash) && size * MAX_MEAN_SAMPLE_ATTEMPTS >= getFieldCount(hash) ? pick : undefined,
    write(field) {
      writeName(reply, hash, field);
      if (withValues) writeValue(reply, hash, field);
    },
  };
}

const hrandfield = defineCommand({
  name: 'HRANDFIELD',
  summary: 'Replies with random fields of a hash: distinct ones, or with repeats if the count is negative.',
  syntax: 'key [count [WITHVALUES]]',
  arity: -2,
  flags: ['readonly'],
  isQuick: true,
  acl: ['hash'],
  tips: ['nondeterministic_output'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run(call) {
    const { keyspace, args, reply } = call;
    const count = args.count > 2 ? parseRandomCount(args, 'WITHVALUES') : undefined;
    const withValues = args.count === 4;
    const hash = findHash(call);
    if (count !== undefined) {
      return replyRandomMembers(reply, hash && createPopulation(call, hash, withValues), count, withValues);
    }
    if (hash === undefined) return reply.null();
    const field = getRandomField(hash, call.db.random);
    if (!isFieldExpired(keyspace, hash, field)) return writeName(reply, hash, field);
    const liveFields = createPopulation(call, hash, false);
    if (liveFields.size === 0) reply.null();
    else sampleDistinct(liveFields, 1, liveFields.write);
  },
});

const hscan = defineCommand({
  ...hrandfield.spec,
  name: 'HSCAN',
  isQuick: false,
  summary: 'Replies with some fields of a hash and the cursor for the next ones.',
  syntax: 'key cursor [MATCH pattern] [COUNT count] [NOVALUES]',
  arity: -3,
  run(call) {
    const { keyspace, args, reply } = call;
    const cursor = parseCursor(args, 2);
    const hash = findHash(call);
    if (hash === undefined) return replyEmptyScan(reply);
    const { count, pattern, withValues } = parseScanOptions(args, 3, 'NOVALUES');
    const replyStart = reply.size;
    let visitedCount = 0;
    let writtenCount = 0;
    const visit = (field: number) => {
      const { buf, start, size } = getFieldName(hash, field);
      visitedCount++;
      if (isFieldExpired(keyspace, hash, field) || pattern?.matches(buf, start, size) === false) return;
      reply.bulk(buf, start, size);
      if (withValues) writeValue(reply, hash, field);
      writtenCount += withValues ? 2 : 1;
    };
    const scanFrom = (from: number, limit: number) => scanHash(hash, from, limit, visit);
    finishScan(
      reply,
      replyStart,
      scanCollection(cursor, count, scanFrom, () => visitedCount),
      writtenCount,
    );
  },
});

export const listingCommands = [
  hlen,
  defineListing('HGETALL', 'Replies with all fields of a hash and their values.', true, true),
  defineListing('HKEYS', 'Replies with the names of all fields of a hash.', true, false),
  defineListing('HVALS', 'Replies with the values of all fields of a hash.', false, true),
  hrandfield,
  hscan,
];
