/** Compiles expressions. Two temporaries serve a whole function: `t` and `self` are read right after they are set. */
import { Table } from '../table.ts';
import type { Value, Variable } from '../values.ts';
import type { Code, CompilerContext } from './context.ts';
import type * as Lua from './syntax.ts';
import { isMultiple } from './syntax.ts';

const ARITHMETIC_FUNCTIONS: Record<string, string> = {
  '+': 'add',
  '-': 'subtract',
  '*': 'multiply',
  '/': 'divide',
  '%': 'modulo',
  '^': 'power',
};
const COMPARISON_FUNCTIONS: Record<string, string> = {
  '<': 'less',
  '<=': 'lessOrEqual',
  '>': 'greater',
  '>=': 'greaterOrEqual',
};
const BUILTIN_COST = 4;
/** Further links of a chain follow in a comma expression, since V8 parses nested expressions by recursion. */
const MAX_NESTED_LINKS = 2;
const GeneratorFunction = function* () {}.constructor;

/** The only path by which text from a script enters generated code. */
export function quote(text: string): string {
  return JSON.stringify(text);
}

/**
 * Lua reads a local operand when the operator runs, which is after the other operands are evaluated.
 * That is observable only if a call can change the local, as in `count + increment()`.
 */
export function isReadLate(node: Lua.Expression): node is Lua.LocalReference {
  return node.type === 'local' && node.variable.isAssignedAsUpvalue;
}

/** Returns the variable that an error message names for an operand. */
export function describeOperand(node: Lua.Expression): Variable | undefined {
  if ('variable' in node) return { kind: node.type, name: node.variable.name };
  if (node.type === 'index') return { kind: 'field', name: getConstantKey(node) ?? '?' };
  return node.type === 'global' ? { kind: 'global', name: node.name } : undefined;
}

export abstract class ExpressionCompiler {
  protected readonly context: CompilerContext;

  constructor(context: CompilerContext) {
    this.context = context;
  }

  protected abstract compileFunction(node: Lua.FunctionDefinition): Code;

  /** Compiles `node` to exactly one value. */
  protected compileValue(node: Lua.Expression): Code {
    const { context } = this;
    if ('left' in node) return this.compileChain(node, (left) => this.compileLink(node, left));
    context.current.cost++;
    switch (node.type) {
      case 'literal':
        return compileLiteral(node);
      case 'vararg':
        return { js: 'rest[0]' };
      case 'global':
        return this.foldBuiltin(node, this.compileGlobal(node));
      case 'function':
        return this.compileFunction(node);
      case 'table':
        return { js: this.compileTable(node) };
      case 'unary':
        return this.compileUnary(node);
      default:
        return context.getLocal(node.variable);
    }
  }

  protected compileCondition(node: Lua.Expression): string {
    if (node.type !== 'logical') {
      const { js, type } = this.compileValue(node);
      return type === 'boolean' ? js : `isTrue(${js})`;
    }
    const operands: Lua.Expression[] = [];
    let left: Lua.Expression = node;
    for (; left.type === 'logical' && left.operator === node.operator; left = left.left) operands.push(left.right);
    this.context.current.cost += operands.length;
    const conditions = [left, ...operands.reverse()].map((operand) => this.compileCondition(operand));
    return `(${conditions.join(node.operator === 'and' ? '&&' : '||')})`;
  }

  /** Compiles a call or `...` to an array of all its values. */
  protected compileSpread(node: Lua.Expression): string {
    return `getAll(${node.type === 'call' ? this.compileCallValues(node) : 'rest'})`;
  }

  /** Compiles the elements of an array literal or an argument list. */
  protected compileList(nodes: readonly Lua.Expression[]): string[] {
    return nodes.map((node, i) =>
      i === nodes.length - 1 && isMultiple(node) ? `...${this.compileSpread(node)}` : this.compileValue(node).js,
    );
  }

  /**
   * Compiles a call to its values. A tail call compiles to its outcome: the stack runs a task in place of the caller.
   */
  protected compileCallValues(node: Lua.Call, isTail = false): string {
    return this.compileChain(node, (left) => ({ js: this.compileCall(node, left, isTail) })).js;
  }

  /** Globals and libraries are read-only, so a name such as `redis.call` is resolved at compile time. */
  protected resolveBuiltin(node: Lua.Expression): Value {
    if (node.type === 'global') {
      const value = this.context.environment.globals.get(node.name);
      return value instanceof Table && !value.isReadOnly ? undefined : value;
    }
    if (node.type !== 'index' || node.left.type !== 'global') return undefined;
    const library = this.resolveBuiltin(node.left);
    return library instanceof Table ? library.get(getConstantKey(node)) : undefined;
  }

  /**
   * Compiles the left operands of `node` in a loop, and passes the result to `compileLast`.
   * The code of each link must evaluate its left operand first, since that may be `t`.
   */
  private compileChain(node: Lua.ChainLink, compileLast: (left: Code) => Code): Code {
    const links: Lua.ChainLink[] = [];
    let head: Lua.Expression = node;
    for (; 'left' in head; head = head.left) links.push(head);
    this.context.current.cost += links.length;
    let code = this.compileValue(head);
    let steps = '';
    for (const [index, link] of links.reverse().entries()) {
      if (index >= MAX_NESTED_LINKS) {
        steps += `t=${code.js},`;
        code = { ...code, js: 't' };
      }
      code = link === node ? compileLast(code) : this.compileLink(link, code);
    }
    return steps === '' ? code : { ...code, js: `(${steps}${code.js})` };
  }

  private compileLink(node: Lua.ChainLink, left: Code): Code {
    if (node.type === 'call') return { js: `getFirst(${this.compileCall(node, left, false)})` };
    if (node.type === 'logical') return this.compileLogical(node, left);
    const right = this.compileValue(node.type === 'index' ? node.key : node.right);
    const compileOperator = (operand: Code): Code =>
      node.type === 'index'
        ? this.foldBuiltin(node, this.compileIndex(node.left, left.js, operand.js, node.line))
        : this.compileBinary(node, left, operand);
    // Lua copies the operands of `..` as it evaluates them.
    if (!isReadLate(node.left) || (node.type === 'binary' && node.operator === '..')) return compileOperator(right);
    const code = compileOperator({ ...right, js: 't' });
    return { ...code, js: `(t=${right.js},${code.js})` };
  }

  private compileCall(node: Lua.Call, left: Code, isTail: boolean): string {
    const { context } = this;
    const { method, args } = node;
    const site = context.addSite(
      node.line,
      method ? { kind: 'method', name: method.name } : describeOperand(node.left),
    );
    const callee = method ? this.compileIndex(node.left, `self=${left.js}`, quote(method.name), method.line) : left;
    const argumentCodes = [...(method ? ['self'] : []), ...this.compileList(args)];
    const last = argumentCodes.pop() ?? '...NONE';
    argumentCodes.push(
      last.startsWith('...') ? `...recordSite(${site},${last.slice(3)})` : `recordSite(${site},${last})`,
    );
    // `error` with a level looks for its caller among the tasks.
    const needsFrame = args.length > 1 && this.resolveBuiltin(node.left) === context.environment.globals.get('error');
    if (callee.directCost !== undefined && !context.hasMetamethods && !needsFrame) {
      context.current.cost += callee.directCost;
      return `${callee.js}(${argumentCodes})`;
    }
    const js = `toCallable(${callee.js},${site})(${argumentCodes})`;
    context.current.isTask = true;
    return isTail ? js : context.wrapAwait(js);
  }

  private compileGlobal({ name, line }: Lua.GlobalReference): Code {
    const { context } = this;
    const { globals, isLibrary } = context.environment;
    // KEYS and ARGV change between runs, but keep their indexes.
    if (globals.get(name) !== undefined && !isLibrary) return { js: `G.values[${globals.getCursor(name)}]` };
    return { js: `index(${isLibrary ? 'vm.loadingGlobals??' : ''}G,${quote(name)},${context.addSite(line)})` };
  }

  private foldBuiltin(node: Lua.Expression, lookup: Code): Code {
    const value = this.resolveBuiltin(node);
    if (value === undefined) return lookup;
    const constant = this.context.addConstant(value);
    const isDirect = typeof value === 'function' && !(value instanceof GeneratorFunction);
    return {
      js: this.context.environment.isLibrary ? `(vm.loadingGlobals?${lookup.js}:${constant})` : constant,
      directCost: isDirect ? BUILTIN_COST : undefined,
    };
  }

  private compileIndex(objectNode: Lua.Expression, object: string, key: string, line: number): Code {
    const { context } = this;
    return {
      js: context.wrapOperator(`index(${object},${key},${context.addSite(line, describeOperand(objectNode))})`),
    };
  }

  private compileTable({ fields, line }: Lua.TableConstructor): string {
    if (fields.every(({ key }) => key === undefined)) {
      return `new Table([${this.compileList(fields.map(({ value }) => value))}])`;
    }
    const last = fields[fields.length - 1];
    const endsWithSpread = last.key === undefined && isMultiple(last.value);
    const pairs = fields
      .slice(0, endsWithSpread ? -1 : undefined)
      .map(
        ({ key, value }) =>
          `${key === undefined ? 'POSITIONAL' : this.compileValue(key).js},${this.compileValue(value).js}`,
      );
    return `construct([${pairs}],${endsWithSpread ? this.compileSpread(last.value) : 'NONE'},${this.context.addSite(line)})`;
  }

  private compileLogical(node: Lua.Binary, left: Code): Code {
    const right = this.compileValue(node.right);
    const js = `(isTrue(t=${left.js})?${node.operator === 'and' ? `${right.js}:t` : `t:${right.js}`})`;
    return { js, type: left.type === right.type ? left.type : undefined };
  }

  private compileUnary({ operator, operand, line }: Lua.Unary): Code {
    const { context } = this;
    if (operator === 'not') return { js: `(!${this.compileCondition(operand)})`, type: 'boolean' };
    const { js, type } = this.compileValue(operand);
    if (operator === '-' && type === 'number') return { js: `(-${js})`, type };
    const site = context.addSite(line, describeOperand(operand));
    if (operator === '#') return { js: `length(${js},${site})`, type: 'number' };
    return { js: context.wrapOperator(`negate(${js},${site})`), type: context.hasMetamethods ? undefined : 'number' };
  }

  private compileBinary(node: Lua.Binary, left: Code, right: Code): Code {
    const { context } = this;
    const { operator } = node;
    const compileOperatorCall = (name: string) => {
      const site = context.addSite(node.line, describeOperand(node.left), describeOperand(node.right));
      return context.wrapOperator(`${name}(${left.js},${right.js},${site})`);
    };
    if (operator === '..') return { js: compileOperatorCall('concat') };
    if (operator === '==' || operator === '~=') {
      const isRaw = !context.hasMetamethods || left.type !== undefined || right.type !== undefined;
      const js = isRaw ? `(${left.js}===${right.js})` : compileOperatorCall('equal');
      return { js: operator === '==' ? js : `(!${js})`, type: 'boolean' };
    }
    const areNumbers = left.type === 'number' && right.type === 'number';
    const isNative = areNumbers && operator !== '%' && operator !== '^';
    const js = isNative
      ? `(${left.js}${operator}${right.js})`
      : compileOperatorCall(COMPARISON_FUNCTIONS[operator] ?? ARITHMETIC_FUNCTIONS[operator]);
    if (operator in COMPARISON_FUNCTIONS) return { js, type: 'boolean' };
    return { js, type: areNumbers || !context.hasMetamethods ? 'number' : undefined };
  }
}

function compileLiteral({ value }: Lua.Literal): Code {
  if (typeof value === 'number') return { js: `(${value})`, type: 'number' };
  if (typeof value === 'boolean') return { js: String(value), type: 'boolean' };
  return { js: value === undefined ? 'undefined' : quote(value), type: 'primitive' };
}

function getConstantKey({ key }: Lua.Index): string | undefined {
  return key.type === 'literal' && typeof key.value === 'string' ? key.value : undefined;
}
