/** Loads every file in families/, so that a new family needs no registration. */
import { readdirSync } from 'node:fs';
import { join, parse } from 'node:path';
import type { Family } from './family.ts';

const EXTENSION = parse(import.meta.filename).ext;

/** Prefixes each case name with its file's name, so that --only can select a family. */
export function loadFamilies(): Promise<Family[]> {
  const files = readdirSync(join(import.meta.dirname, 'families')).filter((file) => file.endsWith(EXTENSION));
  return Promise.all(
    files.sort().map(async (file) => {
      const { family }: { family: Family } = await import(new URL(`families/${file}`, import.meta.url).href);
      const addPrefix = <Case extends { name: string }>(entry: Case) => ({
        ...entry,
        name: `${parse(file).name}: ${entry.name}`,
      });
      return { ...family, commands: family.commands.map(addPrefix), memory: family.memory.map(addPrefix) };
    }),
  );
}
