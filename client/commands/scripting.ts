/** The methods for Lua scripts and functions. */

import {
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithoutArgs,
  encodeFlag,
  encodeKey,
  type InferOptions,
  type Key,
  type Many,
  prefixWithCount,
  toArray,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

const encodeReplaceOption = createOptionsEncoder({ replace: encodeFlag });
const encodeListOptions = createOptionsEncoder({ libraryName: encodeKey, withCode: encodeFlag });
const defineFlush = definePositional<[mode?: 'SYNC' | 'ASYNC']>();
const defineInvocation = (name: string) =>
  defineCommand(
    (script: string, keys: readonly Key[] = [], args: readonly Value[] = []) => [
      name,
      script,
      ...prefixWithCount(keys),
      ...toArray(args),
    ],
    readers.raw,
  );

export const scripting = {
  eval: defineInvocation('EVAL'),
  evalRo: defineInvocation('EVAL_RO'),
  evalsha: defineInvocation('EVALSHA'),
  evalshaRo: defineInvocation('EVALSHA_RO'),
  fcall: defineInvocation('FCALL'),
  fcallRo: defineInvocation('FCALL_RO'),
  functionDelete: definePositional<[library: string]>()('FUNCTION DELETE', readers.ok),
  functionDump: { ...defineWithoutArgs('FUNCTION DUMP', readers.bytes), isBinary: true },
  functionFlush: defineFlush('FUNCTION FLUSH', readers.ok),
  functionList: defineCommand(
    (options?: InferOptions<typeof encodeListOptions>) => ['FUNCTION', 'LIST', ...encodeListOptions(options)],
    readers.list(
      readers.fields({
        libraryName: readers.string,
        engine: readers.string,
        functions: readers.list(
          readers.fields({
            name: readers.string,
            description: readers.nullable(readers.string),
            flags: readers.list(readers.string),
          }),
        ),
        libraryCode: readers.nullable(readers.string),
      }),
    ),
  ),
  functionLoad: defineCommand(
    (code: string, options?: InferOptions<typeof encodeReplaceOption>) => [
      'FUNCTION',
      'LOAD',
      ...encodeReplaceOption(options),
      code,
    ],
    readers.string,
  ),
  functionRestore: definePositional<[dump: Buffer, policy?: 'APPEND' | 'REPLACE' | 'FLUSH']>()(
    'FUNCTION RESTORE',
    readers.ok,
  ),
  scriptExists: defineCommand(
    (...shas: Many<string>) => ['SCRIPT', 'EXISTS', ...shas.flat()],
    readers.list(readers.boolean),
  ),
  scriptFlush: defineFlush('SCRIPT FLUSH', readers.ok),
  scriptLoad: definePositional<[source: string]>()('SCRIPT LOAD', readers.string),
};
