/** The descriptor of the string type. */

import type { Setting } from '../../execution/settings/config.ts';
import { defineDataType } from '../../keyspace/data-type.ts';
import { stringCodec } from './rdb.ts';
import { getPlainEncodingName } from './string.ts';

/** The only setting of the string type is `proto-max-bulk-len`. */
export const stringType = defineDataType<Setting<number>>({
  name: 'string',
  aclCategory: 'string',
  isString: true,
  encodings: [{ name: getPlainEncodingName }, { name: 'raw' }],
  rdb: stringCodec,
});
