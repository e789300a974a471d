/**
 * Bundles the simulator with the node's sources. A bundle runs several times faster than the modules that the test
 * runner loads, and its lazy imports take no real time.
 */
import { join } from 'node:path';
import { build } from 'rolldown';

const ENTRY_PATH = join(import.meta.dirname, 'cluster/cli.ts');

/** Each seed drops whole nodes, so with V8's default limits a large share of the time goes to major collections. */
export const V8_FLAGS = [
  '--min-semi-space-size=32',
  '--initial-old-space-size=512',
  '--external-memory-accounted-in-global-limit',
];

/** Writes the bundle of cluster/cli.ts into `outputDirectory`, which may be outside the project. Resolves to its path. */
export async function bundleSimulator(outputDirectory: string): Promise<string> {
  const path = join(outputDirectory, 'simulator.mjs');
  await build({
    input: ENTRY_PATH,
    platform: 'node',
    tsconfig: false,
    transform: {
      // The node finds its package.json from this URL.
      define: { 'import.meta.url': JSON.stringify(import.meta.url) },
      // As `useDefineForClassFields: false` in tsconfig.json.
      assumptions: { setPublicClassFields: true },
      typescript: { removeClassFieldsWithoutInitializer: true },
    },
    plugins: [
      {
        name: 'absolute-dependencies',
        async resolveId(id, importer) {
          if (/^([./\0]|node:)/.test(id)) return undefined;
          return { id: (await this.resolve(id, importer))?.id ?? id, external: 'absolute' };
        },
      },
    ],
    output: { file: path, codeSplitting: false },
  });
  return path;
}
