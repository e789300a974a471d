/** Builds the global table of a script. All globals are read-only. */

import type { Library } from './lib/arguments.ts';
import { base, createLoaders } from './lib/base.ts';
import { bit } from './lib/bit.ts';
import { createCjson } from './lib/cjson.ts';
import { cmsgpack } from './lib/cmsgpack.ts';
import { coroutine } from './lib/coroutine.ts';
import { math } from './lib/math.ts';
import { string } from './lib/string.ts';
import { struct } from './lib/struct.ts';
import { table } from './lib/table.ts';
import { strictMetatable, stringMetatable } from './operators.ts';
import { Table } from './table.ts';
import { vm } from './values.ts';

const os: Library = { clock: () => vm.readCpuSeconds() };

const libraries = Object.fromEntries(
  Object.entries({ string, table, math, coroutine, bit, struct, cmsgpack, os }).map(([name, library]) => [
    name,
    Table.readOnly(library),
  ]),
);
stringMetatable.set('__index', libraries.string);
stringMetatable.isReadOnly = true;

/** The entries of `extraGlobals` come first, in their order. */
export function createGlobals(extraGlobals: Library): Table {
  const cjson = Table.readOnly(createCjson());
  const globals: Table = Table.of({ ...extraGlobals, ...base, ...libraries, cjson, ...createLoaders(() => globals) });
  globals.set('_G', globals);
  globals.metatable = strictMetatable;
  globals.isReadOnly = true;
  return globals;
}
