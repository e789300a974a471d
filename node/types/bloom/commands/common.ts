/** Metadata and lookups that the Bloom filter commands share. The error texts are RedisBloom's. */

import type { Call } from '../../../execution/call.ts';
import type { CommandSpec } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { createBloom } from '../bloom.ts';
import { type BloomShape, isValidShape } from '../shape.ts';
import { bloomType } from '../type.ts';

export const NOT_FOUND = new ReplyError('ERR not found');
const TOO_LARGE = new ReplyError('ERR Insufficient memory to create filter');

type Access = Pick<CommandSpec, 'flags' | 'acl' | 'keys'>;

export const READS_FILTER: Access = {
  flags: ['readonly', 'fast'],
  acl: ['bloom'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
};

export const WRITES_FILTER: Access = {
  flags: ['write', 'denyoom'],
  acl: ['bloom'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'access', 'update'] }],
};

/** Returns the filter in argument 1, or throws if it is missing. */
export function requireFilter({ db, args }: Call): Entry {
  const entry = db.find(args, 1, bloomType);
  if (entry === undefined) throw NOT_FOUND;
  return entry;
}

/** Creates the missing key in argument 1. The caller must call `signalModified`. */
export function createFilter({ db, args }: Call, shape: BloomShape): Entry {
  if (!isValidShape(shape)) throw TOO_LARGE;
  const entry = db.create(args, 1, bloomType);
  createBloom(entry, shape);
  return entry;
}
