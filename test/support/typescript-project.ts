/** Compiles programs as a user's strict TypeScript project would. */
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { PROJECT_DIR } from '../../scripts/system/paths.ts';
import { type CommandResult, RunningCommand } from './cli.ts';
import { createTestDir } from './scope.ts';

/** Creates a project directory whose `node_modules/slotkeep` links to this checkout. */
export function createLinkedProject(): string {
  const dir = createTestDir();
  writeFileSync(join(dir, 'package.json'), '{}');
  mkdirSync(join(dir, 'node_modules'));
  symlinkSync(PROJECT_DIR, join(dir, 'node_modules', 'slotkeep'));
  return dir;
}

/**
 * Writes each source as NAME.mts and asserts that it compiles to NAME.mjs. Imported declarations are type-checked too.
 */
export async function compileSources(dir: string, sources: Record<string, string>): Promise<void> {
  for (const [name, source] of Object.entries(sources)) writeFileSync(join(dir, `${name}.mts`), source);
  const compilerOptions = { strict: true, target: 'esnext', module: 'nodenext' };
  writeFileSync(join(dir, 'tsconfig.json'), JSON.stringify({ compilerOptions, include: ['*.mts'] }));
  const result = await new RunningCommand([join(PROJECT_DIR, 'node_modules', '.bin', 'tsc')], dir).finished;
  expect(result).toMatchObject({ code: 0, stdout: '' });
}

export function runNode(dir: string, ...args: string[]): Promise<CommandResult> {
  return new RunningCommand([process.execPath, ...args], dir).finished;
}
