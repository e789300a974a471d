/** Parses the statements and functions of a Lua 5.1 chunk. */
import { ExpressionParser, MAX_SYNTAX_LEVELS } from './expression-parser.ts';
import { CompileError } from './lexer.ts';
import { FunctionScope } from './scope.ts';
import type {
  Block,
  Branch,
  Chunk,
  Expression,
  FunctionDefinition,
  LocalVariable,
  Statement,
  Target,
} from './syntax.ts';

/** Parsing and compiling cannot pause, and the tree takes up to a hundred times the memory of its text. */
const MAX_SOURCE_BYTES = 4 * 1024 * 1024;
const BLOCK_TERMINATORS = new Set(['else', 'elseif', 'end', 'until', '<eof>']);
/** Lua keeps the state of a `for` loop in three locals, which count towards its limit. */
const LOOP_STATE_NAMES = ['(for index)', '(for limit)', '(for step)'];

/** Throws a CompileError for a syntax error or an exceeded limit. */
export function parseChunk(source: string): Chunk {
  if (source.length > MAX_SOURCE_BYTES) throw new CompileError('chunk is larger than 4 MB', 1);
  return new Parser(source).parseChunk();
}

class Parser extends ExpressionParser {
  private variableCount = 0;

  parseChunk(): Chunk {
    const { scope, globalNames } = this;
    scope.isVararg = true;
    const body = this.parseStatements();
    this.expect('<eof>');
    const { usesVararg } = scope;
    return { main: { type: 'function', parameters: [], arg: undefined, usesVararg, body }, globalNames };
  }

  protected parseFunction(line: number, isMethod: boolean): FunctionDefinition {
    const outerScope = this.scope;
    const scope = new FunctionScope(this.lexer, outerScope, line);
    this.scope = scope;
    const parameters = isMethod ? [this.createLocal('self', 0)] : [];
    let arg: LocalVariable | undefined;
    this.expect('(');
    for (let hasNext = !this.isAt(')'); hasNext; hasNext = arg === undefined && this.accept(',')) {
      if (this.accept('...')) arg = this.createLocal('arg', parameters.length);
      else if (this.isAt('<name>')) parameters.push(this.createLocal(this.expect('<name>'), parameters.length));
      else this.lexer.throwError("<name> or '...' expected");
    }
    this.expect(')');
    scope.isVararg = arg !== undefined;
    const body = this.parseBlock(arg === undefined ? parameters : [...parameters, arg]);
    this.expectClosing('end', 'function', line);
    this.scope = outerScope;
    return { type: 'function', parameters, arg, usesVararg: scope.usesVararg, body };
  }

  /** Creates a local that is not in scope yet, after `pendingCount` others of the same statement. */
  private createLocal(name: string, pendingCount: number): LocalVariable {
    this.scope.countLocal(pendingCount);
    return { name, id: this.variableCount++, isReferenced: false, isAssigned: false, isAssignedAsUpvalue: false };
  }

  private parseLocalNames(pendingCount: number): LocalVariable[] {
    const variables: LocalVariable[] = [];
    do variables.push(this.createLocal(this.expect('<name>'), pendingCount + variables.length));
    while (this.accept(','));
    return variables;
  }

  /** Leaves the locals that the statements declare in scope. */
  private parseStatements(): Block {
    const statements: Statement[] = [];
    this.enterSyntaxLevel();
    while (!BLOCK_TERMINATORS.has(this.lexer.token.type)) {
      const statement = this.parseStatement();
      statements.push(statement);
      this.accept(';');
      if (statement.type === 'return' || statement.type === 'break') break;
    }
    this.syntaxLevel--;
    return statements;
  }

  /** Parses statements in a scope of their own, which starts with `variables`. */
  private parseBlock(variables: readonly LocalVariable[] = []): Block {
    const { locals } = this.scope;
    const outerCount = locals.length;
    locals.push(...variables);
    const body = this.parseStatements();
    locals.length = outerCount;
    return body;
  }

  private parseStatement(): Statement {
    const { lexer } = this;
    const { line } = lexer;
    if (this.accept('if')) return this.parseIf(line);
    if (this.accept('for')) return this.parseFor(line);
    if (this.accept('repeat')) return this.parseRepeat(line);
    if (this.accept('function')) return this.parseFunctionStatement(line);
    if (this.accept('local')) return this.accept('function') ? this.parseLocalFunction() : this.parseDeclaration();
    if (this.accept('while')) {
      const condition = this.parseExpression();
      this.expect('do');
      return { type: 'while', condition, body: this.parseLoopBody('while', line) };
    }
    if (this.accept('do')) {
      const body = this.parseBlock();
      this.expectClosing('end', 'do', line);
      return { type: 'do', body };
    }
    if (this.accept('return')) {
      const isEmpty = BLOCK_TERMINATORS.has(lexer.token.type) || this.isAt(';');
      return { type: 'return', values: isEmpty ? [] : this.parseExpressionList() };
    }
    if (this.accept('break'))
      return this.scope.loopDepth > 0 ? { type: 'break' } : lexer.throwError('no loop to break');
    return this.parseCallOrAssignment();
  }

  private parseIf(line: number): Statement {
    const branches: Branch[] = [];
    do {
      const condition = this.parseExpression();
      this.expect('then');
      branches.push({ condition, body: this.parseBlock() });
    } while (this.accept('elseif'));
    const elseBody = this.accept('else') ? this.parseBlock() : [];
    this.expectClosing('end', 'if', line);
    return { type: 'if', branches, elseBody };
  }

  /** Parses from after `do` to `end`. */
  private parseLoopBody(keyword: string, line: number, variables?: readonly LocalVariable[]): Block {
    this.scope.loopDepth++;
    const body = this.parseBlock(variables);
    this.scope.loopDepth--;
    this.expectClosing('end', keyword, line);
    return body;
  }

  /** The condition is in the scope of the body's locals. */
  private parseRepeat(line: number): Statement {
    const { scope } = this;
    const outerCount = scope.locals.length;
    scope.loopDepth++;
    const body = this.parseStatements();
    scope.loopDepth--;
    this.expectClosing('until', 'repeat', line);
    const condition = this.parseExpression();
    scope.locals.length = outerCount;
    return { type: 'repeat', condition, body };
  }

  private parseFor(forLine: number): Statement {
    const { lexer } = this;
    const stateVariables = LOOP_STATE_NAMES.map((name, index) => this.createLocal(name, index));
    const variables = this.parseLocalNames(stateVariables.length);
    const isNumeric = variables.length === 1 && this.accept('=');
    if (!isNumeric && variables.length === 1 && !this.isAt('in')) lexer.throwError("'=' or 'in' expected");
    if (!isNumeric) this.expect('in');
    const valuesLine = lexer.line;
    const values = isNumeric ? this.parseLoopBounds() : this.parseExpressionList();
    this.expect('do');
    const line = isNumeric ? lexer.previousLine : valuesLine;
    const body = this.parseLoopBody('for', forLine, [...stateVariables, ...variables]);
    return { type: isNumeric ? 'numericFor' : 'genericFor', variables, values, body, line };
  }

  private parseLoopBounds(): Expression[] {
    const start = this.parseExpression();
    this.expect(',');
    const limit = this.parseExpression();
    return [start, limit, this.accept(',') ? this.parseExpression() : { type: 'literal', value: 1 }];
  }

  private parseDeclaration(): Statement {
    const variables = this.parseLocalNames(0);
    const values = this.accept('=') ? this.parseExpressionList() : [];
    this.scope.locals.push(...variables);
    return { type: 'declaration', variables, values };
  }

  private parseLocalFunction(): Statement {
    const variable = this.createLocal(this.expect('<name>'), 0);
    this.scope.locals.push(variable);
    return { type: 'localFunction', variable, definition: this.parseFunction(this.lexer.line, false) };
  }

  private parseFunctionStatement(line: number): Statement {
    let target = this.parseVariable();
    while (this.accept('.')) target = this.parseMember(target);
    const isMethod = this.accept(':');
    if (isMethod) target = this.parseMember(target);
    markAssigned(target);
    return { type: 'assignment', targets: [target], values: [this.parseFunction(line, isMethod)], line };
  }

  private parseCallOrAssignment(): Statement {
    const targets: Target[] = [];
    do {
      const { node, isParenthesized } = this.parsePrefixExpression();
      if (node.type === 'call' && !isParenthesized && targets.length === 0) return node;
      this.scope.checkLimit(targets.length, MAX_SYNTAX_LEVELS - this.syntaxLevel, 'variables in assignment');
      const target = isTarget(node) && !isParenthesized ? node : this.lexer.throwError('syntax error');
      markAssigned(target);
      targets.push(target);
    } while (this.accept(','));
    this.expect('=');
    return { type: 'assignment', targets, values: this.parseExpressionList(), line: this.lexer.previousLine };
  }
}

function isTarget(node: Expression): node is Target {
  return node.type === 'local' || node.type === 'upvalue' || node.type === 'global' || node.type === 'index';
}

function markAssigned(target: Target): void {
  if ('variable' in target) target.variable.isAssigned = true;
  if (target.type === 'upvalue') target.variable.isAssignedAsUpvalue = true;
}
