/** Loads a built-in scenario by its name, or a user's scenario by its path. */
import { existsSync } from 'node:fs';
import { parse, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { UserError } from '../terminal/user-error.ts';
import type { NamedScenario } from './scenario.ts';

export const SCENARIO_NAMES = [
  'kill',
  'pause',
  'partition',
  'one-way-partition',
  'restart-empty',
  'corrupt-disk',
  'restored-disk',
  'full-disk',
  'lagging-replica',
  'crash-all',
  'slow-network',
  'full-sync-under-load',
  'kill-during-move',
  'rolling-restart',
  'router-restart',
  'random',
];

export async function loadScenario(nameOrPath: string): Promise<NamedScenario> {
  if (SCENARIO_NAMES.includes(nameOrPath))
    return { name: nameOrPath, ...(await import(`./scenarios/${nameOrPath}.js`)).default };
  if (!existsSync(nameOrPath)) {
    throw new UserError(
      `${nameOrPath} is neither a scenario nor a file. The scenarios are: ${SCENARIO_NAMES.join(', ')}.`,
    );
  }
  const { default: scenario } = await import(pathToFileURL(resolve(nameOrPath)).href).catch((error: Error) => {
    throw new UserError(`${nameOrPath} could not be loaded: ${error.message}`);
  });
  if (typeof scenario?.run !== 'function' || typeof scenario.description !== 'string') {
    throw new UserError(
      `${nameOrPath} is not a scenario. It needs: export default { description: '...', async run(context) {} }`,
    );
  }
  return { name: parse(nameOrPath).name, description: scenario.description, run: (context) => scenario.run(context) };
}
