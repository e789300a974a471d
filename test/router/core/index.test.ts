import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { PROJECT_DIR } from '../../../scripts/system/paths.ts';

test('code outside the core imports only its entry point', () => {
  const files = globSync('{client,router/proxy,scripts}/**/*.ts', { cwd: PROJECT_DIR });
  const importedPaths = files.flatMap((file) =>
    [...readFileSync(join(PROJECT_DIR, file), 'utf8').matchAll(/'(\.\.?\/[^']+\.ts)'/g)].map(([, specifier]) =>
      join(dirname(file), specifier),
    ),
  );

  expect(new Set(importedPaths.filter((path) => path.startsWith('router/core/')))).toEqual(
    new Set(['router/core/index.ts']),
  );
});
