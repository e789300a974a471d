/** Function libraries in the form in which they are stored and replicated: as source text. */
import { ReplyError } from '../protocol/errors.ts';
import { splitShebang } from './flags.ts';

export interface Library {
  readonly code: string;
}

/** By library name. A loader may replace the entries; they are compiled on first use. */
export type Libraries = Map<string, Library>;

/** A node's libraries. It counts its changes, so that the index of their functions can tell when it is stale. */
export class LibraryStore extends Map<string, Library> {
  changeCount = 0;

  override set(name: string, library: Library): this {
    this.changeCount++;
    return super.set(name, library);
  }

  override delete(name: string): boolean {
    this.changeCount++;
    return super.delete(name);
  }

  override clear(): void {
    this.changeCount++;
    super.clear();
  }
}

export const BAD_NAME =
  'Library names can only contain letters, numbers, or underscores(_) and must be at least one character long';

export function isValidName(name: string): boolean {
  return /^\w+$/.test(name);
}

/** Parses the name in a library's first line, as in `#!lua name=mylib`. Returns a ReplyError if it has none. */
export function parseLibraryName(code: string): string | ReplyError {
  if (!code.startsWith('#!')) return new ReplyError('ERR Missing library metadata');
  const [engine, ...options] = splitShebang(code) ?? [];
  if (engine === undefined) return new ReplyError('ERR Invalid library metadata');
  const unknown = options.find((option) => !/^name=/i.test(option));
  if (unknown !== undefined) return new ReplyError(`ERR Invalid metadata value given: ${unknown}`);
  if (options.length === 0) return new ReplyError('ERR Library name was not given');
  if (options.length > 1) return new ReplyError('ERR Invalid metadata value, name argument was given multiple times');
  const name = options[0].slice('name='.length);
  if (!isValidName(name)) return new ReplyError(`ERR ${BAD_NAME}`);
  return engine.toLowerCase() === 'lua' ? name : new ReplyError(`ERR Engine '${engine}' not found`);
}

export function findLibraryName(code: string): string | undefined {
  const name = parseLibraryName(code);
  return typeof name === 'string' ? name : undefined;
}
