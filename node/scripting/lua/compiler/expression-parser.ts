/** Parses expressions, by recursive descent and operator precedence. */
import { parseNumber } from '../numbers.ts';
import { CompileError, Lexer } from './lexer.ts';
import { FunctionScope } from './scope.ts';
import type { Call, Expression, Field, FunctionDefinition, Index, Target } from './syntax.ts';

/** Lua's limit on nested blocks and expressions. It also bounds the recursion of the parser and the compiler. */
export const MAX_SYNTAX_LEVELS = 200;

const PRECEDENCE = new Map(
  [['or'], ['and'], ['<', '>', '<=', '>=', '~=', '=='], ['..'], ['+', '-'], ['*', '/', '%'], [], ['^']].flatMap(
    (operators, index) => operators.map((operator) => [operator, index + 1] as const),
  ),
);
/** Between `*` and `^`. */
const UNARY_PRECEDENCE = 7;
const UNARY_OPERATORS = new Set(['not', '-', '#']);
const RIGHT_ASSOCIATIVE_OPERATORS = new Set(['..', '^']);

export abstract class ExpressionParser {
  protected readonly lexer: Lexer;
  protected readonly globalNames = new Set<string>();
  protected scope: FunctionScope;
  protected syntaxLevel = 0;
  private lastEmittedLookup: Expression | undefined = undefined;

  constructor(source: string) {
    this.lexer = new Lexer(source);
    this.scope = new FunctionScope(this.lexer);
  }

  /** Parses from the parameter list to `end`. */
  protected abstract parseFunction(line: number, isMethod: boolean): FunctionDefinition;

  protected isAt(type: string): boolean {
    return this.lexer.token.type === type;
  }

  /** Consumes the current token if it has this `type`. */
  protected accept(type: string): boolean {
    if (!this.isAt(type)) return false;
    this.lexer.advance();
    return true;
  }

  /** Consumes a token that must have this `type`, and returns its text. */
  protected expect(type: string): string {
    return this.isAt(type) ? this.lexer.advance().text : this.lexer.throwError(`'${type}' expected`);
  }

  protected expectClosing(type: string, openingType: string, openingLine: number): void {
    if (!this.isAt(type) && openingLine !== this.lexer.line) {
      this.lexer.throwError(`'${type}' expected (to close '${openingType}' at line ${openingLine})`);
    }
    this.expect(type);
  }

  protected enterSyntaxLevel(): void {
    if (++this.syntaxLevel > MAX_SYNTAX_LEVELS) {
      throw new CompileError('chunk has too many syntax levels', this.lexer.line);
    }
  }

  /** Parses an expression whose binary operators all have a precedence above `minimum`. */
  protected parseExpression(minimum = 0): Expression {
    const { lexer } = this;
    this.enterSyntaxLevel();
    let left = UNARY_OPERATORS.has(lexer.token.type) ? this.parseUnary() : this.parseOperand();
    for (;;) {
      const operator = lexer.token.type;
      const precedence = PRECEDENCE.get(operator) ?? 0;
      if (precedence <= minimum) break;
      lexer.advance();
      this.updateLookupLine(left);
      const right = this.parseExpression(precedence - (RIGHT_ASSOCIATIVE_OPERATORS.has(operator) ? 1 : 0));
      const type = operator === 'and' || operator === 'or' ? 'logical' : 'binary';
      left = { type, operator, left, right, line: lexer.previousLine };
    }
    this.syntaxLevel--;
    return left;
  }

  /** `parseEnd` consumes the token that closes the list, if there is one. */
  protected parseExpressionList(parseEnd?: () => void): Expression[] {
    const nodes: Expression[] = [];
    for (let hasNext = true; hasNext;) {
      const node = this.parseExpression();
      hasNext = this.accept(',');
      if (!hasNext) parseEnd?.();
      this.updateLookupLine(node);
      this.scope.reserveRegisters(1);
      nodes.push(node);
    }
    this.scope.pendingValueCount -= nodes.length;
    return nodes;
  }

  protected parseVariable(): Target {
    const name = this.expect('<name>');
    const local = this.scope.resolveName(name);
    if (local !== undefined) return local;
    this.globalNames.add(name);
    return { type: 'global', name, line: this.lexer.previousLine };
  }

  /** Parses the name after `left.` or `left:`. */
  protected parseMember(left: Expression): Index {
    const key = { type: 'literal', value: this.expect('<name>') } as const;
    return { type: 'index', left, key, line: this.lexer.previousLine };
  }

  /** Parses a name or a parenthesized expression, and the indexes and calls after it. */
  protected parsePrefixExpression(): { node: Expression; isParenthesized: boolean } {
    const { lexer } = this;
    const hasParenthesis = this.isAt('(');
    if (!hasParenthesis && !this.isAt('<name>')) lexer.throwError('unexpected symbol');
    const head = hasParenthesis ? this.parseParenthesized() : this.parseVariable();
    for (let node = head; ;) {
      if (this.accept('.')) node = this.parseMember(node);
      else if (this.accept('[')) node = { type: 'index', left: node, key: this.parseKey(), line: lexer.previousLine };
      else if (this.accept(':')) {
        const method = { name: this.expect('<name>'), line: lexer.previousLine };
        this.updateLookupLine(node);
        node = this.parseCall(node, method);
      } else if (this.isAt('(') || this.isAt('{') || this.isAt('<string>')) node = this.parseCall(node, undefined);
      else return { node, isParenthesized: hasParenthesis && node === head };
    }
  }

  /**
   * Lua emits a lookup only after it has consumed the next operator, separator or closing bracket, and
   * gives it that token's line. Call this at that point. A lookup in parentheses keeps the line of the `)`.
   */
  private updateLookupLine(node: Expression): void {
    if ((node.type === 'index' || node.type === 'global') && node !== this.lastEmittedLookup) {
      node.line = this.lexer.previousLine;
      this.lastEmittedLookup = node;
    }
  }

  private parseUnary(): Expression {
    const operator = this.lexer.advance().type;
    const operand = this.parseExpression(UNARY_PRECEDENCE);
    return { type: 'unary', operator, operand, line: this.lexer.previousLine };
  }

  private parseOperand(): Expression {
    const { lexer, scope } = this;
    switch (lexer.token.type) {
      case '<number>':
        return { type: 'literal', value: parseNumber(lexer.advance().text) };
      case '<string>':
      case 'nil':
        return { type: 'literal', value: lexer.advance().value };
      case 'true':
      case 'false':
        return { type: 'literal', value: lexer.advance().type === 'true' };
      case '...':
        if (!scope.isVararg) lexer.throwError("cannot use '...' outside a vararg function");
        scope.usesVararg = true;
        lexer.advance();
        return { type: 'vararg', isMultiple: true };
      case '{':
        return this.parseTable();
      case 'function':
        lexer.advance();
        return this.parseFunction(lexer.line, false);
      default:
        return this.parsePrefixExpression().node;
    }
  }

  private parseParenthesized(): Expression {
    const { line } = this.lexer;
    this.expect('(');
    const node = this.parseExpression();
    this.expectClosing(')', '(', line);
    this.updateLookupLine(node);
    return node.type === 'call' || node.type === 'vararg' ? { ...node, isMultiple: false } : node;
  }

  /** Parses what follows `[`. */
  private parseKey(): Expression {
    const key = this.parseExpression();
    this.expect(']');
    return key;
  }

  private parseCall(left: Expression, method: Call['method']): Call {
    const { lexer, scope } = this;
    const { line } = lexer;
    const registerCount = method === undefined ? 1 : 2;
    scope.reserveRegisters(registerCount);
    const args = this.isAt('{') || this.isAt('<string>') ? [this.parseOperand()] : this.parseArguments();
    scope.pendingValueCount -= registerCount;
    return { type: 'call', left, method, args, line, isMultiple: true };
  }

  private parseArguments(): Expression[] {
    const { lexer } = this;
    const { line } = lexer;
    if (!this.isAt('(')) lexer.throwError('function arguments expected');
    if (line !== lexer.previousLine) lexer.throwError('ambiguous syntax (function call x new statement)');
    lexer.advance();
    return this.accept(')') ? [] : this.parseExpressionList(() => this.expectClosing(')', '(', line));
  }

  private parseTable(): Expression {
    const { lexer } = this;
    const openingLine = lexer.line;
    const fields: Field[] = [];
    // Only a computed key can be nil or NaN. With several of them, an error names the line of the last.
    let line = openingLine;
    this.expect('{');
    for (let hasNext = !this.accept('}'); hasNext;) {
      const field = this.parseField();
      fields.push(field);
      if (field.key !== undefined && (field.key.type !== 'literal' || field.key.value === undefined)) {
        line = lexer.previousLine;
      }
      hasNext = (this.accept(',') || this.accept(';')) && !this.isAt('}');
      if (!hasNext) this.expectClosing('}', '{', openingLine);
      if (field.key === undefined) this.updateLookupLine(field.value);
    }
    return { type: 'table', fields, line };
  }

  private parseField(): Field {
    const { lexer } = this;
    let key: Expression | undefined;
    if (this.accept('[')) key = this.parseKey();
    else if (this.isAt('<name>') && lexer.peek().type === '=') key = { type: 'literal', value: lexer.advance().text };
    if (key !== undefined) this.expect('=');
    return { key, value: this.parseExpression() };
  }
}
