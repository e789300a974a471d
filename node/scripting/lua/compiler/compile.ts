/**
 * Compiles Lua 5.1 to a JavaScript function.
 *
 * Generated code consists only of the compiler's own fragments, generated names,
 * numbers and quoted strings. It calls operators.ts and the values of the globals.
 *
 * A Lua function becomes a generator only if it may run long: it loops, is large, or
 * calls something not known to be short. Everything else is a plain function, called
 * directly. A chunk that cannot reach `setmetatable` has no metamethods that could yield.
 */
import { compileFunction } from 'node:vm';
import { allocate } from '../memory.ts';
import * as operators from '../operators.ts';
import type { LuaFunction } from '../values.ts';
import { CompilerContext, type Environment } from './context.ts';
import { CompileError } from './lexer.ts';
import { parseChunk } from './parser.ts';
import { StatementCompiler } from './statements.ts';

const PREAMBLE = `'use strict';const{${Object.keys(operators)}}=operators;return`;
const BYTES_PER_SOURCE_BYTE = 4;
/** The heap memory that a compiled chunk retains after it has run, fitted to measurements on Node 26. */
const RETAINED_BYTES = { perChunk: 2048, perFunction: 768, perConstant: 192, perCodeByte: 4 };

export interface CompiledChunk {
  readonly body: LuaFunction;
  /** An estimate of the heap that `body` retains, without the source. */
  readonly sizeBytes: number;
}

/** Returns a syntax error, and throws a LuaError if memory runs out. */
export function compile(source: string, environment: Environment): CompiledChunk | CompileError {
  allocate(source.length * BYTES_PER_SOURCE_BYTE);
  try {
    const chunk = parseChunk(source);
    const context = new CompilerContext(chunk, environment);
    const { js } = new StatementCompiler(context).compileFunction(chunk.main);
    const { constants, functionCount } = context;
    const { perChunk, perFunction, perConstant, perCodeByte } = RETAINED_BYTES;
    const sizeBytes = perChunk + functionCount * perFunction + constants.length * perConstant + js.length * perCodeByte;
    allocate(sizeBytes);
    const body = compileFunction(PREAMBLE + js, ['operators', 'K', 'G'])(operators, constants, environment.globals);
    return { body, sizeBytes };
  } catch (error) {
    if (error instanceof RangeError) return new CompileError('chunk has too many syntax levels', 1);
    if (error instanceof CompileError) return error;
    throw error;
  }
}
