/** The variables of one function while it is parsed, with Lua's limits on their number. */
import { CompileError, type Lexer } from './lexer.ts';
import type { LocalReference, LocalVariable } from './syntax.ts';

const MAX_ACTIVE_LOCALS = 200;
const MAX_DECLARED_LOCALS = 32_767;
const MAX_UPVALUES = 60;
/** Locals and the pending values of lists. This also bounds the size of a JavaScript stack frame. */
const MAX_REGISTERS = 249;

export class FunctionScope {
  readonly parent: FunctionScope | undefined;
  /** The locals in scope, innermost last. */
  readonly locals: LocalVariable[] = [];
  /** Evaluated elements of the lists that are being parsed. */
  pendingValueCount = 0;
  loopDepth = 0;
  isVararg = false;
  usesVararg = false;
  private readonly lexer: Lexer;
  private readonly line: number;
  private readonly upvalues = new Set<LocalVariable>();
  private declaredCount = 0;

  constructor(lexer: Lexer, parent?: FunctionScope, line = 0) {
    this.lexer = lexer;
    this.parent = parent;
    this.line = line;
  }

  checkLimit(count: number, limit: number, subject: string): void {
    if (count <= limit) return;
    const name = this.parent === undefined ? 'main function' : `function at line ${this.line}`;
    throw new CompileError(`${name} has more than ${limit} ${subject}`, this.lexer.line);
  }

  /** Counts a new local. `pendingCount` others of the same statement are not in scope yet either. */
  countLocal(pendingCount: number): void {
    this.checkLimit(this.locals.length + pendingCount + 1, MAX_ACTIVE_LOCALS, 'local variables');
    this.checkLimit(++this.declaredCount, MAX_DECLARED_LOCALS, 'local variable declarations');
  }

  reserveRegisters(count: number): void {
    this.pendingValueCount += count;
    if (this.locals.length + this.pendingValueCount > MAX_REGISTERS) {
      this.lexer.throwError('function or expression too complex');
    }
  }

  /** Returns undefined if `name` is a global. */
  resolveName(name: string): LocalReference | undefined {
    const local = this.locals.findLast((variable) => variable.name === name);
    if (local !== undefined) {
      local.isReferenced = true;
      return { type: 'local', variable: local };
    }
    const variable = this.parent?.resolveName(name)?.variable;
    if (variable === undefined) return undefined;
    this.checkLimit(this.upvalues.add(variable).size, MAX_UPVALUES, 'upvalues');
    return { type: 'upvalue', variable };
  }
}
