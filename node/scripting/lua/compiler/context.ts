/** The compiler's state for one chunk: locals, constants, and the fuel cost of the code so far. */
import type { Table } from '../table.ts';
import type { Site, Variable } from '../values.ts';
import type { Chunk, LocalVariable } from './syntax.ts';

/** The globals through which a chunk can reach `setmetatable`. */
const METATABLE_ACCESS_GLOBALS = new Set(['setmetatable', '_G', 'load', 'loadstring']);

export interface Environment {
  readonly globals: Table;
  /** The chunk's name in error messages. */
  readonly chunkName: string;
  /** True for a function library, whose code also runs at load time, with `vm.loadingGlobals`. */
  readonly isLibrary?: boolean;
  /** True if other chunks may pass it tables with metatables. */
  readonly mayReceiveMetatables?: boolean;
}

/** A JavaScript expression, and what is known about its value. */
export interface Code {
  readonly js: string;
  readonly type?: 'number' | 'boolean' | 'primitive';
  /** Set if the value is a function that never returns a task: the fuel cost of calling it. */
  readonly directCost?: number;
}

export class FunctionState {
  /** True if the function yields, and so compiles to a generator. */
  isTask = false;
  /** The number of syntax nodes compiled so far. */
  cost = 0;
}

export class CompilerContext {
  readonly environment: Environment;
  /** If true, any operator may run a metamethod, and so may yield. */
  readonly hasMetamethods: boolean;
  /** Generated code reads these as `K[index]`. */
  readonly constants: unknown[] = [];
  current = new FunctionState();
  functionCount = 0;
  private readonly initialValues = new Map<LocalVariable, Code>();
  private generatedNameCount = 0;

  constructor({ globalNames }: Chunk, environment: Environment) {
    this.environment = environment;
    this.hasMetamethods =
      !METATABLE_ACCESS_GLOBALS.isDisjointFrom(globalNames) || environment.mayReceiveMetatables === true;
  }

  /** Generates an identifier. No name from the script appears in generated code. */
  generateName(): string {
    return `n${this.generatedNameCount++}`;
  }

  addConstant(value: unknown): string {
    return `K[${this.constants.push(value) - 1}]`;
  }

  addSite(line: number, left?: Variable, right?: Variable): string {
    const site: Site = { chunk: this.environment.chunkName, line, left, right, isInLibrary: false };
    return this.addConstant(site);
  }

  /** The type and cost of a local's initial value remain valid if nothing assigns to it. */
  setInitialValue(variable: LocalVariable, value: Code): void {
    if (!variable.isAssigned) this.initialValues.set(variable, value);
  }

  getLocal(variable: LocalVariable): Code {
    const value = this.initialValues.get(variable);
    return { js: `v${variable.id}`, type: value?.type, directCost: value?.directCost };
  }

  /** Wraps `js`, whose result may be a task, in code that yields the task and evaluates to its values. */
  wrapAwait(js: string): string {
    this.current.isTask = true;
    return `(isTask(t=${js})?yield t:t)`;
  }

  /** Wraps the operator call `js` so that it yields if the chunk can have metamethods. */
  wrapOperator(js: string): string {
    return this.hasMetamethods ? this.wrapAwait(js) : js;
  }

  /** Returns a statement that consumes `cost` fuel, and yields if none is left. */
  createCheckpoint(cost: number): string {
    this.current.isTask = true;
    return `if((vm.fuel-=${cost})<0)yield;`;
  }
}
