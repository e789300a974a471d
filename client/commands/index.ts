/** Every typed method, by name. Both the client and the transaction class get their methods from this table. */
import { bitmaps } from './bitmaps.ts';
import { type Command, defineCommand, type Many, type Value } from './define.ts';
import { geo } from './geo.ts';
import { hashes } from './hashes.ts';
import { keys } from './keys.ts';
import { lists } from './lists.ts';
import { probabilistic } from './probabilistic.ts';
import { pubsub } from './pubsub.ts';
import { type Resolved, raw } from './replies.ts';
import { scripting } from './scripting.ts';
import { server } from './server.ts';
import { sets } from './sets.ts';
import { sortedSets } from './sorted-sets.ts';
import { streams } from './streams.ts';
import { strings } from './strings.ts';
import { throttle } from './throttle.ts';

export const COMMANDS = {
  ...strings,
  ...keys,
  ...lists,
  ...hashes,
  ...sets,
  ...sortedSets,
  ...bitmaps,
  ...probabilistic,
  ...geo,
  ...streams,
  ...scripting,
  ...pubsub,
  ...throttle,
  ...server,
  /** Sends any command with its arguments unchanged, and returns the raw reply. */
  call: defineCommand((name: string, ...args: Many<Value>) => [name, ...args.flat()], raw),
};

export type Commands = typeof COMMANDS;
export type ParamsOf<Name extends keyof Commands> = Parameters<Commands[Name]['buildArgs']>;
export type ResultOf<Name extends keyof Commands, S, N> = Resolved<ReturnType<Commands[Name]['read']>, S, N>;

/** Adds one method for each command to `prototype`. */
export function addMethods<This>(
  prototype: This,
  createMethod: (command: Command<unknown[]>) => (this: This, ...params: unknown[]) => unknown,
): void {
  for (const [name, command] of Object.entries<Command>(COMMANDS)) {
    Object.defineProperty(prototype, name, {
      value: createMethod(command as Command<unknown[]>),
      writable: true,
      configurable: true,
    });
  }
}
