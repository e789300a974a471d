/** The direction of imports between directories, type imports included. docs/architecture.md has the diagram. */
import { globSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { describe, expect, test } from 'vitest';

const PROJECT_DIRECTORY = join(import.meta.dirname, '..');

/** For each parent directory, its subdirectories from top to bottom. A directory imports only later ones. */
const LAYERS: Record<string, string[]> = {
  '': ['scripts', 'client', 'router', 'node'],
  scripts: ['cli', 'bench', 'chaos', 'testing', 'launcher', 'admin', 'system', 'terminal'],
  router: ['proxy', 'core'],
  node: [
    ...['server', 'cluster', 'replication', 'persistence'],
    ...['scripting', 'acl', 'tracking', 'pubsub', 'transactions', 'observability', 'keys', 'types'],
    ...['execution', 'keyspace', 'log', 'codec', 'structures', 'memory', 'protocol', 'platform'],
  ],
  'node/cluster': ['commands', 'migration', 'bus', 'protocol'],
};

type Sources = Record<string, string>;

interface Import {
  file: string;
  target: string;
  /** The deepest directory that contains both files, and its entries that contain each. */
  parent: string;
  from: string;
  to: string;
}

function listImports(sources: Sources): Import[] {
  return Object.entries(sources).flatMap(([file, source]) =>
    [...source.matchAll(/\b(?:from|import)\s*\(?\s*['"`](\.\.?\/[^'"`]+)['"`]/g)].map(([, specifier]) => {
      const target = join(dirname(file), specifier);
      const [fileParts, targetParts] = [file.split('/'), target.split('/')];
      const depth = fileParts.findIndex((part, index) => part !== targetParts[index]);
      return {
        file,
        target,
        parent: fileParts.slice(0, depth).join('/'),
        from: fileParts[depth],
        to: targetParts[depth],
      };
    }),
  );
}

function isForbidden({ file, target, parent, from, to }: Import): boolean {
  const layers = LAYERS[parent] ?? [];
  if (parent === '' && !layers.includes(to)) return true;
  if (layers.includes(to) && layers.indexOf(to) < layers.indexOf(from)) return true;
  // The router and the SDK work against any Redis, so they share only the protocol with the node.
  if (/^(router|client)\//.test(file) && to === 'node') return !target.startsWith('node/protocol/');
  // The router's core has one entry point.
  return target.startsWith('router/core/') && !file.startsWith('router/core/') && target !== 'router/core/index.ts';
}

function findForbiddenImports(sources: Sources): string[] {
  return listImports(sources)
    .filter(isForbidden)
    .map(({ file, target }) => `${file} imports ${target}`);
}

/** Returns the directories that import themselves through their siblings, which may be files or directories. */
function findDirectoriesInCycles(sources: Sources): string[] {
  const dependencies = new Map<string, Set<string>>();
  for (const { parent, from, to } of listImports(sources)) {
    dependencies.getOrInsert(join(parent, from), new Set()).add(join(parent, to));
  }
  const isInCycle = (directory: string) => {
    const reachable = new Set(dependencies.get(directory));
    for (const path of reachable) for (const next of dependencies.get(path) ?? []) reachable.add(next);
    return reachable.has(directory);
  };
  return [...dependencies.keys()].filter((path) => !path.endsWith('.ts') && isInCycle(path));
}

describe('the source', () => {
  const files = globSync('{scripts,client,router,node}/**/*.ts', { cwd: PROJECT_DIRECTORY });
  const sources = Object.fromEntries(files.map((file) => [file, readFileSync(join(PROJECT_DIRECTORY, file), 'utf8')]));

  test.each(Object.entries(LAYERS))('has exactly the listed layers in "%s"', (parent, layers) => {
    const paths = files.map((file) => relative(parent, file)).filter((path) => /^[^./]+\//.test(path));
    expect(new Set(paths.map((path) => path.split('/')[0]))).toEqual(new Set(layers));
  });

  test('imports no higher layer', () => {
    expect(findForbiddenImports(sources)).toEqual([]);
  });

  test('has no directory in an import cycle', () => {
    expect(findDirectoriesInCycles(sources)).toEqual([]);
  });
});

test.each([
  ['node/memory/a.ts', "import type {\n  B,\n} from '../keyspace/b.ts';", 'node/keyspace/b.ts'],
  ['node/protocol/a.ts', "await import('../memory/b.ts');", 'node/memory/b.ts'],
  ['router/a.ts', "export * from '../node/memory/b.ts';", 'node/memory/b.ts'],
  ['client/a.ts', "import '../router/core/b.ts';", 'router/core/b.ts'],
  ['scripts/admin/a.ts', "import '../launcher/b.ts';", 'scripts/launcher/b.ts'],
  ['scripts/a.ts', "import '../test/b.ts';", 'test/b.ts'],
])('the check rejects %s with %j', (file, source, target) => {
  expect(findForbiddenImports({ [file]: source })).toEqual([`${file} imports ${target}`]);
});

test('the check finds a cycle between a directory and a file beside it', () => {
  const sources = { 'client/a.ts': "import './b/c.ts';", 'client/b/d.ts': "import type { A } from '../a.ts';" };
  expect(findDirectoriesInCycles(sources)).toEqual(['client/b']);
});
