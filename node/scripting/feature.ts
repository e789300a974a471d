/** Registers scripting: its commands, settings and INFO fields. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { MAXMEMORY } from '../execution/keyspace-settings.ts';
import { resolveSizeBytes } from '../execution/settings/value-types.ts';
import { createFunctionCommand } from './commands/function.ts';
import { createRunCommands } from './commands/run.ts';
import { createScriptCommand } from './commands/script.ts';
import type { ScriptingContext } from './context.ts';
import type { LibraryStore } from './libraries.ts';
import { Scripting } from './scripting.ts';
import { MAXMEMORY_SCRIPTS } from './settings.ts';

export function registerScripting(featureContext: FeatureContext, libraries: LibraryStore): void {
  const context: ScriptingContext = { ...featureContext, allowsAllCommands: false };
  const { commands, config, debugCommands, events, info } = context;
  const scripting = new Scripting(context, libraries);
  const { cache, functions } = scripting;
  const applyCacheLimits = () =>
    cache.applyLimits(resolveSizeBytes(config.get(MAXMEMORY_SCRIPTS).value, config.get(MAXMEMORY).value));
  config.watchAll([MAXMEMORY_SCRIPTS, MAXMEMORY], applyCacheLimits);
  commands.add('scripting', [
    ...createRunCommands(scripting),
    createScriptCommand(scripting),
    createFunctionCommand(scripting),
  ]);
  debugCommands.push({
    name: 'SET-DISABLE-DENY-SCRIPTS',
    summary: 'Lets scripts call the commands that are flagged noscript, or forbids it again.',
    syntax: '0 | 1',
    arity: 3,
    run({ args, reply }) {
      context.allowsAllCommands = args.getInt(2) !== 0;
      reply.ok();
    },
  });

  events.on('resetStats', () => (cache.evictionCount = 0));
  info.add('stats', () => ({ evicted_scripts: cache.evictionCount }), { counters: 'all' });
  info.add('memory', () => {
    const { functionCount, textBytes, compiledBytes } = functions.usage;
    return {
      used_memory_lua: cache.compiledBytes,
      used_memory_vm_eval: cache.compiledBytes,
      used_memory_scripts_eval: cache.sizeBytes,
      number_of_cached_scripts: cache.size,
      number_of_functions: functionCount,
      number_of_libraries: libraries.size,
      used_memory_vm_functions: compiledBytes,
      used_memory_vm_total: cache.compiledBytes + compiledBytes,
      used_memory_functions: textBytes,
      used_memory_scripts: cache.sizeBytes + textBytes,
    };
  });
}
