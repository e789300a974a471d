/** The maximum size to which a command may grow a string: `proto-max-bulk-len`. */
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { stringType } from './type.ts';

const TOO_LONG = new ReplyError('ERR string exceeds maximum allowed size (proto-max-bulk-len)');

export function getMaxStringBytes({ types }: Keyspace): number {
  return types.getSettings(stringType).value;
}

export function checkStringSize(keyspace: Keyspace, sizeBytes: number): void {
  if (sizeBytes > getMaxStringBytes(keyspace)) throw TOO_LONG;
}
