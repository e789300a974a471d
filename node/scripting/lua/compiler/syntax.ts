/**
 * The syntax tree of a chunk, with every name resolved to its declaration.
 *
 * A `line` is the one that Lua reports when the operation fails. In a statement
 * of several lines that is usually the line of the operation's last token.
 */

export interface LocalVariable {
  readonly name: string;
  /** Unique in the chunk. */
  readonly id: number;
  isReferenced: boolean;
  /** True if it is the target of an assignment, and so may lose its initial value. */
  isAssigned: boolean;
  /** True if a nested function assigns to it, so that any call may change it. */
  isAssignedAsUpvalue: boolean;
}

export interface LocalReference {
  readonly type: 'local' | 'upvalue';
  readonly variable: LocalVariable;
}

export interface GlobalReference {
  readonly type: 'global';
  readonly name: string;
  line: number;
}

export interface Index {
  readonly type: 'index';
  readonly left: Expression;
  readonly key: Expression;
  line: number;
}

export interface Call {
  readonly type: 'call';
  /** The function, or the object of a method call. */
  readonly left: Expression;
  readonly method: { readonly name: string; readonly line: number } | undefined;
  readonly args: readonly Expression[];
  readonly line: number;
  /** False in parentheses, which truncate the results to one. */
  readonly isMultiple: boolean;
}

export interface Vararg {
  readonly type: 'vararg';
  readonly isMultiple: boolean;
}

export interface Binary {
  readonly type: 'binary' | 'logical';
  readonly operator: string;
  readonly left: Expression;
  readonly right: Expression;
  readonly line: number;
}

export interface Unary {
  readonly type: 'unary';
  readonly operator: string;
  readonly operand: Expression;
  readonly line: number;
}

export interface Field {
  /** Undefined for a positional field. */
  readonly key: Expression | undefined;
  readonly value: Expression;
}

export interface TableConstructor {
  readonly type: 'table';
  readonly fields: readonly Field[];
  readonly line: number;
}

export interface FunctionDefinition {
  readonly type: 'function';
  readonly parameters: readonly LocalVariable[];
  /** The implicit local `arg` of a function with the parameter `...`. */
  readonly arg: LocalVariable | undefined;
  /** True if the body contains `...`. Then `arg` is nil; otherwise it is a table of the extra arguments. */
  readonly usesVararg: boolean;
  readonly body: Block;
}

export interface Literal {
  readonly type: 'literal';
  readonly value: undefined | boolean | number | string;
}

export type Target = LocalReference | GlobalReference | Index;
/** These nest through `left` without a limit, as in `a + b + c` and `a.b().c`, so do not recurse on `left`. */
export type ChainLink = Index | Call | Binary;
export type Expression = Target | ChainLink | Vararg | Unary | TableConstructor | FunctionDefinition | Literal;

export interface Declaration {
  readonly type: 'declaration';
  readonly variables: readonly LocalVariable[];
  readonly values: readonly Expression[];
}

export interface Assignment {
  readonly type: 'assignment';
  readonly targets: readonly Target[];
  readonly values: readonly Expression[];
  readonly line: number;
}

export interface Branch {
  readonly condition: Expression;
  readonly body: Block;
}

export interface If {
  readonly type: 'if';
  readonly branches: readonly Branch[];
  readonly elseBody: Block;
}

export interface ForLoop {
  readonly type: 'numericFor' | 'genericFor';
  readonly variables: readonly LocalVariable[];
  readonly values: readonly Expression[];
  readonly body: Block;
  readonly line: number;
}

export type Statement =
  | Declaration
  | Assignment
  | Call
  | If
  | ForLoop
  | ({ readonly type: 'while' | 'repeat' } & Branch)
  | { readonly type: 'localFunction'; readonly variable: LocalVariable; readonly definition: FunctionDefinition }
  | { readonly type: 'do'; readonly body: Block }
  | { readonly type: 'return'; readonly values: readonly Expression[] }
  | { readonly type: 'break' };

export type Block = readonly Statement[];

export interface Chunk {
  readonly main: FunctionDefinition;
  readonly globalNames: ReadonlySet<string>;
}

/** Returns true if `node` gives all its values when it is the last of a list. */
export function isMultiple(node: Expression | undefined): boolean {
  return (node?.type === 'call' || node?.type === 'vararg') && node.isMultiple;
}
