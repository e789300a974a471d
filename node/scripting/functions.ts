/** The index of the functions that libraries register, and the operations that add and remove libraries. */
import { ReplyError } from '../protocol/errors.ts';
import type { ScriptingContext } from './context.ts';
import type { Engine } from './engine.ts';
import { type Libraries, type Library, type LibraryStore, parseLibraryName } from './libraries.ts';
import { MAX_COMPILED_BYTES } from './lua/memory.ts';
import type { LoadedLibrary, RegisteredFunction } from './registration.ts';

const MAX_LIBRARY_BYTES = 16 * 1024 * 1024;
const NOT_LOADED: LoadedLibrary = { functions: [], compiledBytes: 0 };
const NO_USAGE: LibraryUsage = { functionCount: 0, textBytes: 0, compiledBytes: 0 };

export type RestorePolicy = 'FLUSH' | 'APPEND' | 'REPLACE';

/** Totals over libraries. */
export interface LibraryUsage {
  readonly functionCount: number;
  readonly textBytes: number;
  readonly compiledBytes: number;
}

interface IndexedFunction {
  readonly registered: RegisteredFunction;
  readonly libraryName: string;
}

export class Functions {
  readonly libraries: LibraryStore;
  private readonly context: ScriptingContext;
  private readonly getEngine: () => Engine;
  private readonly loaded = new WeakMap<Library, LoadedLibrary>();
  /** The functions of all libraries, by lower-case function name. */
  private readonly index = new Map<string, IndexedFunction>();
  private indexedUsage = NO_USAGE;
  /**
   * The `changeCount` of `libraries` that `index` and `indexedUsage` reflect. Loading data changes `libraries`
   * directly.
   */
  private indexedChangeCount = 0;

  constructor(context: ScriptingContext, libraries: LibraryStore, getEngine: () => Engine) {
    this.context = context;
    this.libraries = libraries;
    this.getEngine = getEngine;
  }

  get usage(): LibraryUsage {
    this.refreshIndex();
    return this.indexedUsage;
  }

  listFunctions(library: Library): readonly RegisteredFunction[] {
    return this.loadStored(library).functions;
  }

  find(name: string): RegisteredFunction | undefined {
    this.refreshIndex();
    return (this.index.get(name) ?? this.index.get(name.toLowerCase()))?.registered;
  }

  /** Adds all of the libraries or none, and returns their names. The time does not depend on the other libraries. */
  add(codes: Iterable<string>, policy: RestorePolicy, quoteName: (name: string) => string): string[] {
    const { isReplaying } = this.context.keyspace;
    const added: Libraries = new Map();
    let usage = policy === 'FLUSH' ? NO_USAGE : this.usage;
    for (const code of codes) {
      const name = parseLibraryName(code);
      if (typeof name !== 'string') throw name;
      const replaced = added.get(name) ?? (policy === 'FLUSH' ? undefined : this.libraries.get(name));
      if (replaced !== undefined) {
        if (policy !== 'REPLACE') throw new ReplyError(`ERR Library ${quoteName(name)} already exists`);
        usage = this.addUsage(usage, replaced, -1);
      }
      const library = { code };
      this.loaded.set(library, this.getEngine().registerLibrary(code, isReplaying));
      added.set(name, library);
      usage = this.addUsage(usage, library, 1);
      // A logged library was acknowledged, perhaps by a node with a larger heap.
      if (!isReplaying) checkLimits(usage);
    }
    this.checkFunctionNames(added, policy);
    if (policy === 'FLUSH') this.remove();
    for (const name of added.keys()) this.removeFromIndex(name);
    for (const [name, library] of added) {
      this.libraries.set(name, library);
      this.addToIndex(name, library);
    }
    this.indexedChangeCount = this.libraries.changeCount;
    return [...added.keys()];
  }

  /** Removes the library `name`, or all libraries if `name` is undefined. */
  remove(name?: string): void {
    if (name === undefined) this.libraries.clear();
    else {
      if (!this.libraries.has(name)) throw new ReplyError('ERR Library not found');
      this.refreshIndex();
      this.removeFromIndex(name);
      this.libraries.delete(name);
      this.indexedChangeCount = this.libraries.changeCount;
    }
    this.refreshIndex();
  }

  /** A stored library that fails to compile has no functions, but its text is kept. */
  private loadStored(library: Library): LoadedLibrary {
    let loaded = this.loaded.get(library);
    if (loaded !== undefined) return loaded;
    // Lua has one stack, which is in use if a script has called INFO.
    if (this.getEngine().runner.isRunning) return NOT_LOADED;
    try {
      loaded = this.getEngine().registerLibrary(library.code, true);
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      this.context.logger.error(`The stored library ${parseLibraryName(library.code)} does not load: ${error.message}`);
      loaded = NOT_LOADED;
    }
    this.loaded.set(library, loaded);
    return loaded;
  }

  private addUsage(usage: LibraryUsage, library: Library, sign: 1 | -1): LibraryUsage {
    const { functions, compiledBytes } = this.loadStored(library);
    return {
      functionCount: usage.functionCount + sign * functions.length,
      textBytes: usage.textBytes + sign * library.code.length,
      compiledBytes: usage.compiledBytes + sign * compiledBytes,
    };
  }

  private setUsage(usage: LibraryUsage): void {
    const { textBytes, compiledBytes } = this.indexedUsage;
    this.context.keyspace.budgets.libraries.addBytes(usage.textBytes + usage.compiledBytes - textBytes - compiledBytes);
    this.indexedUsage = usage;
  }

  private checkFunctionNames(added: Libraries, policy: RestorePolicy): void {
    const keys = new Set<string>();
    for (const { name } of added.values().flatMap((library) => this.listFunctions(library))) {
      const key = name.toLowerCase();
      const owner = policy === 'FLUSH' ? undefined : this.index.get(key)?.libraryName;
      if (keys.has(key) || (owner !== undefined && !added.has(owner))) {
        throw new ReplyError(`ERR Function ${name} already exists`);
      }
      keys.add(key);
    }
  }

  private addToIndex(libraryName: string, library: Library): void {
    for (const registered of this.listFunctions(library))
      this.index.set(registered.name.toLowerCase(), { registered, libraryName });
    this.setUsage(this.addUsage(this.indexedUsage, library, 1));
  }

  private removeFromIndex(libraryName: string): void {
    const library = this.libraries.get(libraryName);
    if (library === undefined) return;
    for (const { name } of this.listFunctions(library)) this.index.delete(name.toLowerCase());
    this.setUsage(this.addUsage(this.indexedUsage, library, -1));
  }

  /** Rebuilds a stale index. It stays stale if a running script keeps a library from loading. */
  private refreshIndex(): void {
    const { libraries } = this;
    if (this.indexedChangeCount === libraries.changeCount) return;
    this.index.clear();
    this.setUsage(NO_USAGE);
    for (const [name, library] of libraries) this.addToIndex(name, library);
    if (libraries.values().every((library) => this.loaded.has(library)))
      this.indexedChangeCount = libraries.changeCount;
  }
}

function checkLimits({ textBytes, compiledBytes }: LibraryUsage): void {
  if (textBytes > MAX_LIBRARY_BYTES) throw new ReplyError('ERR The libraries would exceed 16 MB');
  if (compiledBytes > MAX_COMPILED_BYTES) {
    throw new ReplyError(
      `ERR The compiled libraries would take ${compiledBytes} bytes, and the limit is ${MAX_COMPILED_BYTES}. ` +
        'Remove a library with FUNCTION DELETE',
    );
  }
}
