/** A node's scripts and functions. The Lua runtime is created on first use, so that a node starts quickly. */
import type { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { YieldedScript } from './busy.ts';
import { type Script, ScriptCache } from './cache.ts';
import type { ScriptingContext } from './context.ts';
import { Engine } from './engine.ts';
import { parseScriptFlags } from './flags.ts';
import { Functions } from './functions.ts';
import type { LibraryStore } from './libraries.ts';

export class Scripting {
  readonly context: ScriptingContext;
  readonly cache: ScriptCache;
  readonly functions: Functions;
  private loadedEngine: Engine | undefined = undefined;

  constructor(context: ScriptingContext, libraries: LibraryStore) {
    this.context = context;
    this.cache = new ScriptCache(context.keyspace.budgets.scriptCache);
    this.functions = new Functions(context, libraries, () => this.engine);
  }

  get engine(): Engine {
    this.loadedEngine ??= new Engine(this.context);
    return this.loadedEngine;
  }

  get yieldedScript(): YieldedScript | undefined {
    return this.loadedEngine?.runner.yieldedScript;
  }

  /** Returns the script whose text is the argument at `index`, compiling and caching it if it is new. */
  getScript(args: Args, index: number, isPinned: boolean): Script {
    const cachedScript = this.cache.findByCode(args, index);
    if (cachedScript === undefined) {
      const code = args.getText(index);
      return this.cache.add(code, parseScriptFlags(code), this.engine.compile(code), isPinned);
    }
    if (isPinned) this.cache.pin(cachedScript);
    return cachedScript;
  }

  kill(asFunction: boolean): void {
    if (this.yieldedScript === undefined) throw new ReplyError('NOTBUSY No scripts in execution right now.');
    this.yieldedScript.kill(asFunction);
  }
}
