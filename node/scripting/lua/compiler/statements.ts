/** Compiles statements and functions. */
import { type Code, FunctionState } from './context.ts';
import { describeOperand, ExpressionCompiler, isReadLate, quote } from './expressions.ts';
import type * as Lua from './syntax.ts';
import { isMultiple } from './syntax.ts';

/**
 * Code without loops also needs checkpoints: a chain of functions that each call the previous twice takes exponential
 * time.
 */
const MAX_UNCHECKED_COST = 400;
const LOOP_BOUND_ROLES = ['initial value', 'limit', 'step'];

export class StatementCompiler extends ExpressionCompiler {
  compileFunction({ parameters, arg, usesVararg, body }: Lua.FunctionDefinition): Code {
    const { context } = this;
    const outerState = context.current;
    const state = new FunctionState();
    context.current = state;
    context.functionCount++;
    const names = parameters.map((parameter) => context.getLocal(parameter).js);
    if (usesVararg || arg?.isReferenced) {
      names.push('...rest');
      // Long argument lists must not accumulate on the JavaScript stack.
      state.isTask = true;
    }
    const prologue = arg?.isReferenced
      ? this.declareLocals([arg], usesVararg ? [] : [{ js: 'createArgTable(rest)' }])
      : '';
    const js = `(${names}){let t,self;${prologue}${this.compileStatements(body)}return NONE}`;
    context.current = outerState;
    return state.isTask ? { js: `(function*${js})` } : { js: `(function${js})`, directCost: state.cost + 1 };
  }

  private compileStatements(nodes: Lua.Block): string {
    const { context } = this;
    const { current } = context;
    let js = '';
    for (const node of nodes) {
      const costBefore = current.cost++;
      const statement = this.compileStatement(node);
      if (Math.floor(current.cost / MAX_UNCHECKED_COST) > Math.floor(costBefore / MAX_UNCHECKED_COST)) {
        js += context.createCheckpoint(Math.max(MAX_UNCHECKED_COST, current.cost - costBefore));
      }
      js += `${statement}\n`;
    }
    return js;
  }

  /** Compiles a loop body that consumes fuel in each iteration. */
  private compileLoopBody(compile: () => string): string {
    const { context } = this;
    const costBefore = context.current.cost;
    const js = compile();
    return `{${context.createCheckpoint(context.current.cost - costBefore + 1)}${js}}`;
  }

  private compileStatement(node: Lua.Statement): string {
    switch (node.type) {
      case 'declaration':
        return this.compileDeclaration(node);
      case 'localFunction':
        return this.declareLocals([node.variable], [this.compileFunction(node.definition)]);
      case 'assignment':
        return this.compileAssignment(node);
      case 'call':
        return `${this.compileCallValues(node)};`;
      case 'return':
        return `return ${this.compileResults(node.values)};`;
      case 'if':
        return this.compileIf(node);
      case 'do':
        return `{${this.compileStatements(node.body)}}`;
      case 'while':
        return `for(;;)${this.compileLoopBody(() => `if(!${this.compileCondition(node.condition)})break;${this.compileStatements(node.body)}`)}`;
      case 'repeat':
        return `for(;;)${this.compileLoopBody(() => `${this.compileStatements(node.body)}if(${this.compileCondition(node.condition)})break;`)}`;
      case 'numericFor':
        return this.compileNumericFor(node);
      case 'genericFor':
        return this.compileTableFor(node) ?? this.compileGenericFor(node);
      case 'break':
        return 'break;';
    }
  }

  /** The branches follow each other in a labelled block, since V8 parses a chain of `else if` by recursion. */
  private compileIf({ branches, elseBody }: Lua.If): string {
    const compileBranch = ({ condition, body }: Lua.Branch, exit = '') =>
      `if(${this.compileCondition(condition)}){${this.compileStatements(body)}${exit}}`;
    if (branches.length === 1) {
      return compileBranch(branches[0]) + (elseBody.length > 0 ? `else{${this.compileStatements(elseBody)}}` : '');
    }
    const label = this.context.generateName();
    return `${label}:{${branches.map((branch) => compileBranch(branch, `break ${label}`)).join('')}${this.compileStatements(elseBody)}}`;
  }

  private compileResults(nodes: readonly Lua.Expression[]): string {
    const [firstNode] = nodes;
    if (nodes.length !== 1) return `[${this.compileList(nodes)}]`;
    if (!isMultiple(firstNode)) return this.compileValue(firstNode).js;
    return firstNode.type === 'call' ? this.compileCallValues(firstNode, true) : 'rest';
  }

  /** Declares `variables` with `values`; missing values are nil. */
  private declareLocals(variables: readonly Lua.LocalVariable[], values: Code[]): string {
    const bindings = variables.map((variable, i) => {
      const value = values[i] ?? { js: 'undefined' };
      this.context.setInitialValue(variable, value);
      return `${this.context.getLocal(variable).js}=${value.js}`;
    });
    return `let ${bindings};`;
  }

  private compileDeclaration({ variables, values }: Lua.Declaration): string {
    if (values.length === variables.length || values.length === 0) {
      return this.declareLocals(
        variables,
        values.map((node) => this.compileValue(node)),
      );
    }
    return `t=[${this.compileList(values)}];${this.declareLocals(variables, buildTemporaryElements(variables.length))}`;
  }

  /** Compiles a target, with `compileOperand` for its table and key. Returns a function that builds the assignment. */
  private compileStore(
    target: Lua.Target,
    line: number,
    compileOperand: (node: Lua.Expression) => string,
  ): (value: string) => string {
    const { context } = this;
    if ('variable' in target) return (value) => `${context.getLocal(target.variable).js}=${value};`;
    const isGlobal = target.type === 'global';
    const operands = isGlobal ? ['G', quote(target.name)] : [target.left, target.key].map(compileOperand);
    const site = context.addSite(line, isGlobal ? undefined : describeOperand(target.left));
    return (value) => `${context.wrapOperator(`assign(${operands},${value},${site})`)};`;
  }

  private compileAssignment({ targets, values, line }: Lua.Assignment): string {
    const [first] = targets;
    const hasLateOperand = first.type === 'index' && (isReadLate(first.left) || isReadLate(first.key));
    if (targets.length === 1 && values.length === 1 && !hasLateOperand) {
      return this.compileStore(first, line, (node) => this.compileValue(node).js)(this.compileValue(values[0]).js);
    }
    // All assignments of a function share these temporaries, so that its frame does not grow with their number.
    const temporaries: string[] = [];
    const createTemporary = (js: string): string => {
      const name = `a${temporaries.length}`;
      temporaries.push(`${name}=${js}`);
      return name;
    };
    const stores = targets.map((target, index) =>
      this.compileStore(target, line, (node) => {
        const { js } = this.compileValue(node);
        // The targets are assigned from right to left.
        const isReadAtStore =
          isReadLate(node) &&
          !targets.slice(index).some((later) => later.type === 'local' && later.variable === node.variable);
        return isReadAtStore ? js : createTemporary(js);
      }),
    );
    const list = createTemporary(`[${this.compileList(values)}]`);
    const statements = stores.map((store, i) => store(`${list}[${i}]`));
    return `var ${temporaries};${statements.reverse().join('')}`;
  }

  /** Lua evaluates all bounds before it checks any, and starts at `start - step + step`, which may round. */
  private compileNumericFor({ variables, values, body, line }: Lua.ForLoop): string {
    const { context } = this;
    const bounds = values.map((node) => this.compileValue(node));
    const names = bounds.map(() => context.generateName());
    const checks = bounds.map(({ type }, i) =>
      type === 'number'
        ? ''
        : `${names[i]}=toLoopBound(${names[i]},${quote(LOOP_BOUND_ROLES[i])},${context.addSite(line)});`,
    );
    const [start, limit] = names;
    const step = values[2].type === 'literal' && bounds[2].type === 'number' ? bounds[2].js : names[2];
    const index = context.generateName();
    const head = `let ${index}=${start}-${step}+${step};${step}>0?${index}<=${limit}:${index}>=${limit};${index}+=${step}`;
    const loopBody = this.compileLoopBody(
      () => this.declareLocals(variables, [{ js: index, type: 'number' }]) + this.compileStatements(body),
    );
    return `{let ${bounds.map(({ js }, i) => `${names[i]}=${js}`)};${checks.join('')}for(${head})${loopBody}}`;
  }

  /** Compiles a loop over `pairs` or `ipairs` to a direct traversal. Returns undefined for any other loop. */
  private compileTableFor({ values: iterators, variables, body }: Lua.ForLoop): string | undefined {
    const { context } = this;
    const [call] = iterators;
    if (iterators.length > 1 || call.type !== 'call' || !call.isMultiple || call.method) return undefined;
    const name = call.left.type === 'global' ? call.left.name : '';
    if (name !== 'pairs' && name !== 'ipairs') return undefined;
    const [table, cursor] = [context.generateName(), context.generateName()];
    const start = `let ${table}=${this.compileCallValues(call)}[1]`;
    const isIpairs = name === 'ipairs';
    const head = isIpairs
      ? `${start},${cursor}=1;${table}.get(${cursor})!==undefined;${cursor}++`
      : `${start},${cursor}=-1;(${cursor}=${table}.advance(${cursor}))>=0;`;
    const values: Code[] = isIpairs
      ? [{ js: cursor, type: 'number' }, { js: `${table}.get(${cursor})` }]
      : [{ js: `${table}.getKey(${cursor})` }, { js: `${table}.getValue(${cursor})` }];
    return `for(${head})${this.compileLoopBody(() => this.declareLocals(variables, values) + this.compileStatements(body))}`;
  }

  private compileGenericFor({ values, variables, body, line }: Lua.ForLoop): string {
    const { context } = this;
    const [iterator, state, control] = [context.generateName(), context.generateName(), context.generateName()];
    const site = context.addSite(line);
    const head = `let [${iterator},${state},${control}]=[${this.compileList(values)}];;`;
    const call = context.wrapAwait(`toCallable(${iterator},${site})(${state},recordSite(${site},${control}))`);
    const advance = `t=getAll(${call});if((${control}=t[0])===undefined)break;`;
    return `for(${head})${this.compileLoopBody(() => advance + this.declareLocals(variables, buildTemporaryElements(variables.length)) + this.compileStatements(body))}`;
  }
}

function buildTemporaryElements(count: number): Code[] {
  return Array.from({ length: count }, (_, i) => ({ js: `t[${i}]` }));
}
