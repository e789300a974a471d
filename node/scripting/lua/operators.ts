/** Lua's operators, which are all that compiled code can call. An operator that runs a metamethod returns a task. */
import { allocate } from './memory.ts';
import { toNumber, toText } from './numbers.ts';
import { checkKey, READ_ONLY, Table } from './table.ts';
import {
  fail,
  getFirst,
  getTypeName,
  isTrue,
  type LuaFunction,
  type Outcome,
  type Site,
  type Task,
  type Value,
  type Variable,
  vm,
} from './values.ts';

export { Table } from './table.ts';
export { getAll, getFirst, isTask, isTrue, NONE, vm } from './values.ts';

const MAX_METATABLE_CHAIN = 100;
/** Lua stores a constructor's positional items in batches, each overwriting any earlier field with the same index. */
const ITEMS_PER_BATCH = 50;
/** V8 concatenates lazily. Longer strings are flattened at once, so that `allocate` accounts for real memory. */
const MAX_LAZY_BYTES = 1024;

/** Filled by globals.ts with the string library. */
export const stringMetatable = new Table();
/** The metatable of the globals. Reading a missing global fails, which is checked here so that it needs no task. */
export const strictMetatable = Table.readOnly({ __index: (_, key) => throwMissingGlobal(key, vm.site) });

function throwMissingGlobal(key: Value, site: Site): never {
  const name = toText(key) ?? fail('Second argument to luaProtectedTableError must be a string or number', site);
  return fail(`Script attempted to access nonexistent global variable '${name}'`, site);
}

export function getMetatable(value: Value): Table | undefined {
  if (value instanceof Table) return value.metatable;
  return typeof value === 'string' ? stringMetatable : undefined;
}

export function getMetamethod(value: Value, event: string): Value {
  return getMetatable(value)?.get(event);
}

function throwTypeError(action: string, value: Value, variable: Variable | undefined, site: Site): never {
  const type = `a ${getTypeName(value)} value`;
  return fail(`attempt to ${action} ${variable ? `${variable.kind} '${variable.name}' (${type})` : type}`, site);
}

/** Records the call site, once the call's last argument has been evaluated. */
export function recordSite<Argument>(site: Site, argument: Argument): Argument {
  vm.site = site;
  return argument;
}

export function toCallable(value: Value, site: Site): LuaFunction {
  return typeof value === 'function' ? value : createMetamethodCall(value, site);
}

function createMetamethodCall(value: Value, site: Site): LuaFunction {
  return (...args) => {
    const handler = getMetamethod(value, '__call');
    return typeof handler === 'function' ? handler(value, ...args) : throwTypeError('call', value, site.left, site);
  };
}

/** Calls `callee` from a library function, which has no call site in the script. */
export function callFromLibrary(callee: Value, args: readonly Value[], from = vm.site): Outcome {
  vm.site = { chunk: from.chunk, line: from.line, left: undefined, right: undefined, isInLibrary: true };
  return toCallable(callee, vm.site)(...args);
}

function* applyMetamethod(handler: Value, args: Value[], site: Site, convert?: (value: Value) => Value): Task {
  vm.site = site;
  const value = getFirst(yield toCallable(handler, { ...site, left: undefined })(...args));
  return convert === undefined ? value : convert(value);
}

export function index(object: Value, key: Value, site: Site): Outcome {
  if (object instanceof Table) {
    const value = object.get(key);
    if (value !== undefined || object.metatable === undefined) return value;
  }
  return indexByMetatable(object, key, site);
}

function indexByMetatable(start: Value, key: Value, site: Site): Outcome {
  let object = start;
  for (let step = 0; step < MAX_METATABLE_CHAIN; step++) {
    const handler = getMetamethod(object, '__index');
    if (object instanceof Table) {
      const value = object.get(key);
      if (value !== undefined || handler === undefined) return value;
      if (object.metatable === strictMetatable) throwMissingGlobal(key, site);
    } else if (handler === undefined) throwTypeError('index', object, step === 0 ? site.left : undefined, site);
    if (typeof handler === 'function') return applyMetamethod(handler, [object, key], site);
    object = handler;
  }
  return fail('loop in gettable', site);
}

export function assign(start: Value, key: Value, value: Value, site: Site): Outcome {
  let object = start;
  for (let step = 0; step < MAX_METATABLE_CHAIN; step++) {
    const handler = getMetamethod(object, '__newindex');
    if (object instanceof Table) {
      if (object.isReadOnly) fail(READ_ONLY, site);
      checkKey(key, site);
      if (handler === undefined || object.get(key) !== undefined) return void object.set(key, value);
    } else if (handler === undefined) throwTypeError('index', object, step === 0 ? site.left : undefined, site);
    if (typeof handler === 'function') return applyMetamethod(handler, [object, key, value], site);
    object = handler;
  }
  return fail('loop in settable', site);
}

/**
 * Builds a table with keyed fields. `fields` alternates keys and values; a positional item has the key `POSITIONAL`.
 */
export function construct(fields: (Value | typeof POSITIONAL)[], rest: readonly Value[], site: Site): Table {
  const items: Value[] = [];
  for (let i = 0; i < fields.length; i += 2) if (fields[i] === POSITIONAL) items.push(fields[i + 1] as Value);
  const table = new Table(rest.length === 0 ? items : items.concat(rest));
  const positionalCount = table.array.length;
  for (let i = 0, precedingCount = 0; i < fields.length; i += 2) {
    const key = fields[i];
    if (key === POSITIONAL) {
      precedingCount++;
      continue;
    }
    const storedCount = precedingCount - (precedingCount % ITEMS_PER_BATCH);
    if (Number.isInteger(key) && Number(key) > storedCount && Number(key) <= positionalCount) continue;
    checkKey(key, site);
    table.set(key, fields[i + 1] as Value);
  }
  return table;
}

export const POSITIONAL = Symbol('positional');

/** The implicit local `arg` of a vararg function: the extra arguments, and their count as `n`. */
export function createArgTable(args: Value[]): Table {
  const table = new Table(args);
  vm.fuel -= args.length;
  table.set('n', args.length);
  return table;
}

function getEitherMetamethod(a: Value, b: Value, event: string): Value {
  return getMetamethod(a, event) ?? getMetamethod(b, event);
}

function applyArithmeticFallback(event: string, operator: Arithmetic, a: Value, b: Value, site: Site): Outcome {
  const left = toNumber(a);
  const right = toNumber(b);
  if (left !== undefined && right !== undefined) return operator(left, right, site);
  const handler = getEitherMetamethod(a, b, event);
  if (handler !== undefined) return applyMetamethod(handler, [a, b], site);
  const action = 'perform arithmetic on';
  return left === undefined ? throwTypeError(action, a, site.left, site) : throwTypeError(action, b, site.right, site);
}

type Arithmetic = (a: Value, b: Value, site: Site) => Outcome;

// Each operator is a separate function, so that V8 inlines it with its own type feedback.
export const add: Arithmetic = (a, b, site) =>
  typeof a === 'number' && typeof b === 'number' ? a + b : applyArithmeticFallback('__add', add, a, b, site);
export const subtract: Arithmetic = (a, b, site) =>
  typeof a === 'number' && typeof b === 'number' ? a - b : applyArithmeticFallback('__sub', subtract, a, b, site);
export const multiply: Arithmetic = (a, b, site) =>
  typeof a === 'number' && typeof b === 'number' ? a * b : applyArithmeticFallback('__mul', multiply, a, b, site);
export const divide: Arithmetic = (a, b, site) =>
  typeof a === 'number' && typeof b === 'number' ? a / b : applyArithmeticFallback('__div', divide, a, b, site);
export const modulo: Arithmetic = (a, b, site) =>
  typeof a === 'number' && typeof b === 'number'
    ? a - Math.floor(a / b) * b
    : applyArithmeticFallback('__mod', modulo, a, b, site);
export const power: Arithmetic = (a, b, site) =>
  typeof a === 'number' && typeof b === 'number' ? pow(a, b) : applyArithmeticFallback('__pow', power, a, b, site);

export function negate(a: Value, site: Site): Outcome {
  return typeof a === 'number' ? -a : applyArithmeticFallback('__unm', (number) => negate(number, site), a, a, site);
}

/** C's pow, which differs from `**` at 1 and -1. */
export function pow(base: number, exponent: number): number {
  if (base === 1 || (base === -1 && Math.abs(exponent) === Number.POSITIVE_INFINITY)) return 1;
  // V8's powers of ten can be off by one in the last place, and scripts round with them.
  return base === 10 && Number.isSafeInteger(exponent) ? Number(`1e${exponent}`) : base ** exponent;
}

export function concat(a: Value, b: Value, site: Site): Outcome {
  const left = toText(a);
  const right = toText(b);
  if (left !== undefined && right !== undefined) {
    if (left.length + right.length <= MAX_LAZY_BYTES) return left + right;
    vm.site = site;
    allocate(left.length + right.length);
    return [left, right].join('');
  }
  const handler = getEitherMetamethod(a, b, '__concat');
  if (handler !== undefined) return applyMetamethod(handler, [a, b], site);
  return left === undefined
    ? throwTypeError('concatenate', a, site.left, site)
    : throwTypeError('concatenate', b, site.right, site);
}

export function length(value: Value, site: Site): number {
  return typeof value === 'string' || value instanceof Table
    ? value.length
    : throwTypeError('get length of', value, site.left, site);
}

function getSharedMetamethod(a: Value, b: Value, event: string): Value {
  const handler = getMetamethod(a, event);
  return handler === getMetamethod(b, event) ? handler : undefined;
}

export function equal(a: Value, b: Value, site: Site): Outcome {
  if (a === b || !(a instanceof Table && b instanceof Table)) return a === b;
  const handler = getSharedMetamethod(a, b, '__eq');
  return handler !== undefined && applyMetamethod(handler, [a, b], site, isTrue);
}

export function less(a: Value, b: Value, site: Site): Outcome {
  return typeof a === 'number' && typeof b === 'number' ? a < b : compare(a, b, false, site);
}

export function lessOrEqual(a: Value, b: Value, site: Site): Outcome {
  return typeof a === 'number' && typeof b === 'number' ? a <= b : compare(a, b, true, site);
}

export const greater: Arithmetic = (a, b, site) => less(b, a, site);
export const greaterOrEqual: Arithmetic = (a, b, site) => lessOrEqual(b, a, site);

function compare(a: Value, b: Value, orEqual: boolean, site: Site): Outcome {
  if (typeof a === 'string' && typeof b === 'string') {
    vm.fuel -= Math.min(a.length, b.length) >>> 4;
    return orEqual ? a <= b : a < b;
  }
  if (getTypeName(a) !== getTypeName(b)) fail(`attempt to compare ${getTypeName(a)} with ${getTypeName(b)}`, site);
  const handler = getSharedMetamethod(a, b, orEqual ? '__le' : '__lt');
  if (handler !== undefined) return applyMetamethod(handler, [a, b], site, isTrue);
  const lessThanHandler = orEqual ? getSharedMetamethod(a, b, '__lt') : undefined;
  if (lessThanHandler !== undefined) return applyMetamethod(lessThanHandler, [b, a], site, (value) => !isTrue(value));
  return fail(`attempt to compare two ${getTypeName(a)} values`, site);
}

export function toLoopBound(value: Value, role: string, site: Site): number {
  return toNumber(value) ?? fail(`'for' ${role} must be a number`, site);
}
