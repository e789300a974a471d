/**
 * Installs the dependencies and compiles dist/. With --if-stale it does only what is out of date.
 * This is JavaScript because it runs on a fresh clone, before there is a compiler.
 */
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, globSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));

const SOURCE_LIST_PATH = 'dist/.sources';
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function run(command, ...args) {
  const { status, error } = spawnSync(command, args, { stdio: 'inherit' });
  if (error) console.error(`Could not run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

/** npm writes its own lockfile into node_modules last, so an interrupted install does not count. */
function isInstalled() {
  const installedLockfile = 'node_modules/.package-lock.json';
  if (!existsSync(installedLockfile)) return false;
  const installed = readJson(installedLockfile).packages;
  const locked = readJson('package-lock.json').packages;
  const { dependencies, devDependencies } = readJson('package.json');
  return Object.keys({ ...dependencies, ...devDependencies })
    .map((name) => `node_modules/${name}`)
    .every((path) => path in installed && (!locked[path] || installed[path].version === locked[path].version));
}

/** Returns a text that changes whenever a source file is edited, added or removed. */
function describeSources() {
  const patterns = readJson('tsconfig.json').include.map((directory) => `${directory}/**/*.ts`);
  const sources = ['tsconfig.json', ...globSync(patterns).sort()];
  return sources.map((file) => `${file} ${statSync(file).mtimeMs}\n`).join('');
}

/** Loading hundreds of modules separately takes 150 ms, most of a node's startup. Dependencies stay external. */
async function bundleServer() {
  const { build } = await import('rolldown');
  await build({
    input: 'dist/node/server/main.js',
    platform: 'node',
    external: (id) => !/^[./]/.test(id),
    output: { dir: 'dist/node/server', chunkFileNames: 'parts/[name]-[hash].js', comments: false },
  });
}

if (!isInstalled()) {
  console.error('Installing dependencies...');
  // Without --ignore-scripts, npm would run this file again, as `prepare`.
  run('npm', 'install', '--ignore-scripts', '--no-save', '--include=dev', '--no-audit', '--no-fund');
}

const sources = describeSources();
const isFresh = existsSync(SOURCE_LIST_PATH) && readFileSync(SOURCE_LIST_PATH, 'utf8') === sources;
if (!isFresh || !process.argv.includes('--if-stale')) {
  console.error('Building...');
  rmSync('dist', { recursive: true, force: true });
  run('node_modules/.bin/tsc', '--noCheck');
  await bundleServer();
  chmodSync(readJson('package.json').bin.slotkeep, 0o755);
  writeFileSync(SOURCE_LIST_PATH, sources);
}
