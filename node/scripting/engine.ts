/** The parts of scripting that need the Lua runtime. Created when the first script arrives. */
import { setFlagsFromString } from 'node:v8';
import { ReplyError } from '../protocol/errors.ts';
import { createScriptApi } from './api.ts';
import type { ScriptingContext } from './context.ts';
import { stripShebang } from './flags.ts';
import { type CompiledChunk, compile } from './lua/compiler/compile.ts';
import { createGlobals } from './lua/globals.ts';
import { asLuaError } from './lua/stack.ts';
import { LuaState } from './lua/state.ts';
import { Table } from './lua/table.ts';
import { type LoadedLibrary, registerLibrary } from './registration.ts';
import { Runner } from './runner.ts';

export class Engine {
  readonly runner: Runner;
  private readonly context: ScriptingContext;
  private readonly state: LuaState;
  private readonly libraryGlobals: Table;

  constructor(context: ScriptingContext) {
    // V8's own cache would retain the code of evicted and flushed scripts, even through a forced collection.
    setFlagsFromString('--no-compilation-cache');
    this.context = context;
    this.state = new LuaState(context.platform, context.keyspace.budgets);
    context.platform.onClose(() => this.state.close());
    this.runner = new Runner(context, this.state);
    const api = Table.readOnly(createScriptApi(context, this.runner.caller));
    this.libraryGlobals = createGlobals({ redis: api, server: api });
  }

  compile(code: string): CompiledChunk {
    this.state.activate();
    let message: string;
    try {
      const result = compile(stripShebang(code), { globals: this.runner.globals, chunkName: 'user_script' });
      if ('body' in result) return result;
      message = result.formatMessage('user_script');
    } catch (error) {
      message = String(asLuaError(error).value);
    }
    throw new ReplyError(`ERR Error compiling script (new function): ${message}`);
  }

  registerLibrary(code: string, isTrusted: boolean): LoadedLibrary {
    this.state.activate();
    return registerLibrary(this.context, this.libraryGlobals, code, isTrusted);
  }
}
