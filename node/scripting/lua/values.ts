/**
 * The JavaScript representation of Lua's values, and the state of the one script that runs at a time.
 *
 *   nil        undefined          string     a byte string: one character for each byte
 *   boolean    boolean            table      Table
 *   number     number             function   a JavaScript function
 *   thread     Coroutine          userdata   null, which is cjson.null
 *
 * A script never reads a JavaScript property: indexing goes through operators.ts, which knows only Tables.
 */
import type { Table } from './table.ts';

export type Value = undefined | null | boolean | number | string | Table | LuaFunction | Coroutine;

/** A single value, or an immutable array for any other number of values. */
export type Values = Value | readonly Value[];

/** A call that may run long. It yields the outcome of each call that it makes, and is resumed with its values. */
export interface Task extends Generator<Outcome, Outcome, Values> {}

export type Outcome = Values | Task;
export type LuaFunction = (...args: Value[]) => Outcome;

export const NONE: readonly Value[] = [];
/** The most values that a library function returns, as in Valkey. */
export const MAX_RESULTS = 8000;

export class Coroutine {
  status: 'suspended' | 'running' | 'normal' | 'dead' = 'suspended';
  /** The saved frames while it is suspended; otherwise they are on the stack from `base` on. */
  frames: Task[] = [];
  callSites: Site[] = [];
  base = 0;
  readonly body: LuaFunction;

  constructor(body: LuaFunction) {
    this.body = body;
  }
}

/** A variable, as an error message names it. */
export interface Variable {
  readonly kind: 'local' | 'upvalue' | 'global' | 'field' | 'method';
  readonly name: string;
}

/** The source location of an operation, with the variables that its operands came from. */
export interface Site {
  readonly chunk: string;
  readonly line: number;
  readonly left: Variable | undefined;
  readonly right: Variable | undefined;
  /** True if a library function made the call, so that messages have no position. */
  readonly isInLibrary: boolean;
}

/** Creates the state that the Lua runtime keeps for one node. */
export function createRegisters() {
  return {
    /** The site of the latest call. */
    site: { chunk: '', line: 0, left: undefined, right: undefined, isInLibrary: true } as Site,
    /** The work allowed before the script next yields, in units of about one syntax node. */
    fuel: 0,
    /** The restricted globals that a function library sees while it loads. */
    loadingGlobals: undefined as Table | undefined,
    coroutine: undefined as Coroutine | undefined,
    frames: [] as Task[],
    /** The call site of each frame. */
    callSites: [] as Site[],
    /** What the top frame receives when the script continues, or the script's result. */
    pending: undefined as Outcome,
    /** The bytes allocated since the heap was last measured. */
    unmeasuredBytes: 0,
    /** The bytes allocated by the running script. */
    runBytes: 0,
    /** The state of `math.random`. */
    randomState: 0n,
    /** The last address that `tostring` gave to a table or a function. */
    lastAddress: 0x10000000,
    readCpuSeconds: (): number => 0,
    /** Returns the size of the node's other budgeted state on the JavaScript heap. */
    getOtherHeapBytes: (): number => 0,
  };
}

/** The registers of the active LuaState. One constant object, because compiled code reads it at every step. */
export const vm = createRegisters();

/** The exception that Lua's `error` throws. Not an Error: a stack trace would cost more than most scripts. */
export class LuaError {
  readonly value: Value;
  readonly site: Site;

  constructor(value: Value, site = vm.site) {
    this.value = value;
    this.site = site;
  }
}

export function formatPosition(site: Site | undefined): string {
  return site === undefined || site.isInLibrary ? '' : `${site.chunk}:${site.line}: `;
}

export function fail(message: string, site = vm.site): never {
  throw new LuaError(formatPosition(site) + message, site);
}

export function getTypeName(value: Value): string {
  if (value === undefined) return 'nil';
  if (typeof value !== 'object') return typeof value;
  if (value === null) return 'userdata';
  return value instanceof Coroutine ? 'thread' : 'table';
}

/** A string that Lua or Valkey passes to C ends at its first NUL byte. */
export function truncateAtNul(text: string): string {
  const nulIndex = text.indexOf('\0');
  return nulIndex < 0 ? text : text.slice(0, nulIndex);
}

export function isTrue(value: Value): boolean {
  return value !== undefined && value !== false;
}

export function getFirst(values: Values): Value {
  return Array.isArray(values) ? values[0] : (values as Value);
}

/** Value lists are passed on the JavaScript stack, most of which must remain for the commands that a script calls. */
const MAX_LIST_VALUES = 2 * MAX_RESULTS;

export function getAll(values: Values): readonly Value[] {
  if (!Array.isArray(values)) return [values as Value];
  if (values.length > MAX_LIST_VALUES) fail('stack overflow');
  vm.fuel -= values.length;
  return values;
}

/** A constructor for `instanceof` checks on generators, whose class JavaScript does not expose. */
function AnyTask(): void {}
AnyTask.prototype = Object.getPrototypeOf(function* () {}).prototype;

export const TASK_METHODS: Task = AnyTask.prototype;

export function isTask(outcome: Outcome): outcome is Task {
  return typeof outcome === 'object' && outcome instanceof AnyTask;
}
